#include "controller/cluster.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"

namespace baton::controller {

LiveJob* Cluster::Owner(const RankKey& rank, const std::string& worker_id) const {
  LiveJob* job = jobs.FindById(rank.job_id);
  return job != nullptr && job->Runs(rank, worker_id) ? job : nullptr;
}

bool Cluster::TakesRanks(const Worker& worker, absl::Time now) {
  return worker.link != nullptr && !worker.leaving && now - worker.last_contact < kQuiet;
}

std::vector<Offer> Cluster::Offers(absl::Time now) const {
  absl::flat_hash_map<std::string_view, std::vector<int>> vacated;
  for (const auto& [number, job] : jobs.live()) {
    const Attempt* attempt = job.attempt();
    if (attempt == nullptr || attempt->remaining() == attempt->size()) continue;
    for (const v1::RankPlacement& place : job.job().ranks()) {
      const v1::RankRecord& rank = attempt->record().ranks(place.rank());
      if (rank.gone()) vacated[rank.worker_id()].push_back(place.slot());
    }
  }

  std::vector<Offer> offers;
  for (const auto& [id, worker] : workers.workers()) {
    if (!TakesRanks(worker, now)) continue;
    std::vector<bool> busy(worker.slots);
    const auto occupy = [&](int slot) {
      if (slot >= 0 && slot < worker.slots) busy[slot] = true;
    };
    for (const auto& [rank, slot] : worker.ranks) occupy(slot);
    if (const auto found = vacated.find(id); found != vacated.end()) {
      for (const int slot : found->second) occupy(slot);
    }
    Offer& offer = offers.emplace_back(Offer{
        id, worker.name, worker.device, 0, {}, worker.slot_memory, worker.build, worker.node});
    offer.job_version = worker.job_version;
    for (int slot = 0; slot < worker.slots; ++slot) {
      const bool usable = health.StateOf(worker.name, slot).usable();
      ++(usable ? offer.slots : offer.withheld);
      if (usable && !busy[slot]) offer.free_slots.push_back(slot);
    }
  }
  return offers;
}

}  // namespace baton::controller
