#include "cli/clients/worker_report.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/job_json.h"
#include "cli/job_report.h"
#include "cli/output.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

// A worker reports every second, so a shorter silence is not worth showing.
constexpr double kNotableSilenceSeconds = 5;

std::string_view State(const v1::WorkerStatus& worker) {
  if (!worker.connected()) return "away";
  if (worker.leaving()) return "leaving";
  const auto& slots = worker.slots();
  return !slots.empty() && std::ranges::all_of(slots, &v1::SlotStatus::cordoned) ? "cordoned"
                                                                                 : "ready";
}

std::string StateText(const v1::WorkerStatus& worker) {
  if (worker.silent_seconds() < kNotableSilenceSeconds) return std::string(State(worker));
  return absl::StrCat(State(worker), " (silent for ",
                      FormatTimeSpan(absl::Seconds(worker.silent_seconds())), ")");
}

std::string_view State(const v1::SlotStatus& slot) {
  if (slot.quarantined()) return "quarantined";
  if (slot.cordoned()) return "cordoned";
  return slot.job().empty() ? "free" : "busy";
}

// Such as "2 busy, 1 quarantined".
std::string CountSlots(const v1::WorkerStatus& worker) {
  std::vector<std::string> parts;
  for (const std::string_view state : {"free", "busy", "cordoned", "quarantined"}) {
    const auto count = std::ranges::count_if(
        worker.slots(), [&](const v1::SlotStatus& slot) { return State(slot) == state; });
    if (count > 0) parts.push_back(absl::StrCat(count, " ", state));
  }
  return absl::StrJoin(parts, ", ");
}

std::string Jobs(const v1::WorkerStatus& worker) {
  std::set<std::string> jobs;
  for (const v1::SlotStatus& slot : worker.slots()) {
    if (!slot.job().empty()) jobs.insert(slot.job());
  }
  return absl::StrJoin(jobs, ",");
}

std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

Json SlotToJson(const v1::SlotStatus& slot) {
  return Json::Object(
      {{"slot", slot.slot()},
       {"job", Json::TextOrNull(slot.job())},
       {"rank", slot.has_rank() ? Json(slot.rank()) : Json()},
       {"heartbeat", slot.has_heartbeat() ? HeartbeatToJson(slot.heartbeat()) : Json()},
       {"cordoned", slot.cordoned()},
       {"quarantined", slot.quarantined()},
       {"reason", Json::TextOrNull(slot.reason())}});
}

}  // namespace

Json WorkerToJson(const v1::WorkerStatus& worker) {
  return Json::Object({{"name", worker.name()},
                       {"node", Json::TextOrNull(worker.node())},
                       {"state", State(worker)},
                       {"device", spec::EnumName(worker.device())},
                       {"build", Json::TextOrNull(worker.build())},
                       {"protocol", worker.protocol()},
                       {"silent_seconds", worker.silent_seconds()},
                       {"slots", Json::Array(worker.slots(), SlotToJson)}});
}

std::string WorkerTable(const std::vector<v1::WorkerStatus>& workers) {
  Rows rows = {{"NAME", "NODE", "STATE", "DEVICE", "SLOTS", "JOBS", "BUILD"}};
  for (const v1::WorkerStatus& worker : workers) {
    rows.push_back({worker.name(), OrDash(worker.node()), StateText(worker),
                    spec::EnumName(worker.device()), OrDash(CountSlots(worker)),
                    OrDash(Jobs(worker)), OrDash(worker.build())});
  }
  return FormatTable(rows);
}

std::string WorkerDetails(const v1::WorkerStatus& worker) {
  Rows slots = {{"SLOT", "STATE", "JOB", "RANK", "DOING", "REASON"}};
  for (const v1::SlotStatus& slot : worker.slots()) {
    slots.push_back({absl::StrCat(slot.slot()), std::string(State(slot)), OrDash(slot.job()),
                     slot.has_rank() ? absl::StrCat(slot.rank()) : "-",
                     slot.has_heartbeat() ? DescribeActivity(slot.heartbeat()) : "-",
                     slot.reason()});
  }
  return absl::StrCat(FormatTable({{"name", worker.name()},
                                   {"node", worker.node()},
                                   {"state", StateText(worker)},
                                   {"device", spec::EnumName(worker.device())},
                                   {"build", worker.build()},
                                   {"protocol", absl::StrCat(worker.protocol())}}),
                      "\n\n", FormatTable(slots));
}

}  // namespace baton::cli
