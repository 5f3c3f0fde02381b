#include "controller/cluster_report.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/timestamps.h"
#include "controller/job_queries.h"
#include "controller/job_summary.h"

namespace baton::controller {
namespace {

// The ids of the workers of each name, connected ones first. None if only a record is left.
using Roster = std::map<std::string_view, std::vector<const std::string*>>;

Roster RosterOf(const Cluster& cluster) {
  Roster roster;
  for (const auto& [id, worker] : cluster.workers.workers()) {
    std::vector<const std::string*>& ids = roster[worker.name];
    ids.insert(worker.link != nullptr ? ids.begin() : ids.end(), &id);
  }
  for (const auto& [name, record] : cluster.health.records()) {
    const auto withheld = [&](const auto& slot) {
      return !cluster.health.StateOf(record.name(), slot.first).usable();
    };
    if (record.has_cordon_reason() ||
        std::any_of(record.slots().begin(), record.slots().end(), withheld)) {
      roster.try_emplace(name);
    }
  }
  return roster;
}

// For a worker that has not said how many slots it has, those that something is known about.
std::set<int> SlotsOf(const Cluster& cluster, const Worker& worker) {
  std::set<int> slots;
  for (int slot = 0; slot < worker.slots; ++slot) slots.insert(slot);
  if (worker.slots > 0) return slots;
  for (const auto& [rank, slot] : worker.ranks) slots.insert(slot);
  const auto record = cluster.health.records().find(worker.name);
  if (record == cluster.health.records().end()) return slots;
  if (record->second.has_cordon_reason()) slots.insert(0);
  for (const auto& [slot, state] : record->second.slots()) slots.insert(slot);
  return slots;
}

v1::WorkerStatus Describe(const Cluster& cluster, const std::string& id, const Worker& worker,
                          absl::Time now) {
  v1::WorkerStatus status;
  status.set_name(worker.name);
  status.set_node(worker.node);
  status.set_device(worker.device);
  status.set_build(worker.build);
  // No other is let in.
  if (worker.slots > 0) status.set_protocol(v1::PROTOCOL_V1);
  status.set_connected(worker.link != nullptr);
  status.set_leaving(worker.leaving);
  if (!id.empty()) status.set_silent_seconds(absl::ToDoubleSeconds(now - worker.last_contact));

  std::map<int, const RankKey*> occupants;
  for (const auto& [rank, slot] : worker.ranks) occupants[slot] = &rank;
  for (const int number : SlotsOf(cluster, worker)) {
    v1::SlotStatus& slot = *status.add_slots();
    const SlotHealth::State state = cluster.health.StateOf(worker.name, number);
    slot.set_slot(number);
    slot.set_cordoned(state.cordoned);
    slot.set_quarantined(state.quarantined);
    slot.set_reason(state.reason);
    const auto occupant = occupants.find(number);
    if (occupant == occupants.end()) continue;
    const RankKey& rank = *occupant->second;
    const LiveJob* job = cluster.jobs.FindById(rank.job_id);
    slot.set_job(job != nullptr ? job->job().name() : rank.job_id);
    slot.set_rank(rank.rank);
    if (job != nullptr && job->Runs(rank, id) &&
        job->attempt()->report(rank.rank).has_heartbeat()) {
      *slot.mutable_heartbeat() = job->attempt()->report(rank.rank).heartbeat();
    }
  }
  return status;
}

void Add(const Cluster& cluster, const Roster::value_type& entry, absl::Time now,
         v1::ListWorkersResponse& response) {
  const auto& [name, ids] = entry;
  for (const std::string* id : ids) {
    *response.add_workers() = Describe(cluster, *id, cluster.workers.workers().at(*id), now);
  }
  if (!ids.empty()) return;
  Worker gone;
  gone.name = name;
  *response.add_workers() = Describe(cluster, "", gone, now);
}

void CountSlots(const Cluster& cluster, const Offer& offer, metrics::Snapshot::Slots& slots) {
  slots.free += offer.free_slots.size();
  slots.busy += offer.slots - offer.free_slots.size();
  for (int slot = 0; offer.withheld > 0 && slot < offer.slots + offer.withheld; ++slot) {
    const SlotHealth::State state = cluster.health.StateOf(offer.name, slot);
    if (!state.usable()) ++(state.cordoned ? slots.cordoned : slots.quarantined);
  }
}

}  // namespace

absl::StatusOr<v1::ListWorkersResponse> ListWorkers(const Cluster& cluster,
                                                    const v1::ListWorkersRequest& request,
                                                    absl::Time now) {
  ASSIGN_OR_RETURN(const int size, PageSize(request.page_size()));
  const Roster roster = RosterOf(cluster);
  v1::ListWorkersResponse response;
  if (!request.worker().empty()) {
    const auto found = roster.find(request.worker());
    if (found == roster.end()) {
      return absl::NotFoundError(absl::StrCat("no worker is named \"", request.worker(), "\""));
    }
    Add(cluster, *found, now, response);
    return response;
  }
  // The token is the first name of the page, so workers that share a name share a page.
  auto entry = roster.lower_bound(request.page_token());
  for (; entry != roster.end() && response.workers_size() < size; ++entry) {
    Add(cluster, *entry, now, response);
  }
  if (entry != roster.end()) response.set_next_page_token(entry->first);
  return response;
}

std::optional<v1::WorkerStatus> DescribeWorker(const Cluster& cluster, const std::string& name,
                                               absl::Time now) {
  const Roster roster = RosterOf(cluster);
  const auto found = roster.find(name);
  if (found == roster.end()) return std::nullopt;
  v1::ListWorkersResponse response;
  Add(cluster, *found, now, response);
  return response.workers(0);
}

metrics::Snapshot TakeSnapshot(const Cluster& cluster, absl::Time now) {
  metrics::Snapshot snapshot;
  snapshot.time = now;
  snapshot.store_failing = cluster.jobs.store_failing();
  snapshot.jobs_by_state = cluster.jobs.CountByState();
  std::set<std::string_view> names;
  for (const auto& [number, job] : cluster.jobs.live() | std::views::reverse) {
    if (names.insert(job.job().name()).second) snapshot.jobs.push_back(ForPrometheus(job.record()));
    if (job.waiting()) snapshot.queued_ranks += job.job().world_size();
  }
  snapshot.lost_workers = cluster.workers.losses();
  // Long enough for a scrape to see a job's last step.
  const absl::Time horizon = now - absl::Minutes(5);
  for (const metrics::Snapshot::Job& job : cluster.jobs.recently_ended()) {
    if (ToTime(job.status.end_time()) > horizon && names.insert(job.status.name()).second) {
      snapshot.jobs.push_back(job);
    }
  }
  for (const auto& [id, worker] : cluster.workers.workers()) {
    ++(worker.link != nullptr ? snapshot.connected_workers : snapshot.away_workers);
  }
  for (const Offer& offer : cluster.Offers(now)) {
    CountSlots(cluster, offer, snapshot.slots[offer.device]);
  }
  return snapshot;
}

}  // namespace baton::controller
