#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "cli/clients/commands.h"
#include "cli/clients/worker_report.h"

namespace baton::cli {
namespace {

std::string Describe(const Slots& slots) {
  return absl::StrCat(slots.slot ? absl::StrCat("slot ", *slots.slot, " of ") : "", "worker ",
                      slots.worker);
}

absl::StatusOr<v1::WorkerStatus> AskToCordon(Session& session, const Slots& slots,
                                             const std::string& reason, bool drain) {
  v1::CordonWorkerRequest request;
  request.set_worker(slots.worker);
  if (slots.slot) request.set_slot(*slots.slot);
  request.set_reason(reason);
  request.set_drain(drain);
  return session.client.Cordon(request);
}

// The names of the jobs that hold any of `slots`, joined by commas.
std::string JobsOn(const v1::WorkerStatus& worker, const Slots& slots) {
  std::set<std::string> jobs;
  for (const v1::SlotStatus& slot : worker.slots()) {
    if (!slot.job().empty() && slots.slot.value_or(slot.slot()) == slot.slot()) {
      jobs.insert(slot.job());
    }
  }
  return absl::StrJoin(jobs, ", ");
}

// A worker that has gone holds nothing.
absl::Status Refresh(Session& session, v1::WorkerStatus& worker) {
  const absl::StatusOr<std::vector<v1::WorkerStatus>> found = session.client.Workers(worker.name());
  if (!absl::IsNotFound(found.status())) RETURN_IF_ERROR(found.status());
  if (found.ok() && !found->empty()) {
    worker = found->front();
  } else {
    worker.set_connected(false);
    worker.clear_slots();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Exit> Workers(Session& session, const std::string& worker) {
  ASSIGN_OR_RETURN(const std::vector<v1::WorkerStatus> workers, session.client.Workers(worker));
  if (!worker.empty() && workers.empty()) {
    return absl::NotFoundError(absl::StrCat("no worker is named ", worker));
  }
  if (session.json) {
    PrintResult(Json::Object({{"workers", Json::Array(workers, WorkerToJson)}}).text());
  } else {
    PrintResult(worker.empty() ? WorkerTable(workers) : WorkerDetails(workers.front()));
  }
  return Exit::kSuccess;
}

absl::StatusOr<Exit> Cordon(Session& session, const Slots& slots, const std::string& reason) {
  ASSIGN_OR_RETURN(const v1::WorkerStatus worker,
                   AskToCordon(session, slots, reason, /*drain=*/false));
  session.Print(WorkerToJson(worker), absl::StrCat("Cordoned ", Describe(slots)));
  if (const std::string jobs = JobsOn(worker, slots); !jobs.empty()) {
    PrintMessage(absl::StrCat("Still running there: ", jobs, "; `baton drain` moves jobs away"));
  }
  return Exit::kSuccess;
}

absl::StatusOr<Exit> Uncordon(Session& session, const Slots& slots) {
  v1::UncordonWorkerRequest request;
  request.set_worker(slots.worker);
  if (slots.slot) request.set_slot(*slots.slot);
  ASSIGN_OR_RETURN(const v1::WorkerStatus worker, session.client.Uncordon(request));
  session.Print(WorkerToJson(worker), absl::StrCat("Uncordoned ", Describe(slots)));
  return Exit::kSuccess;
}

absl::StatusOr<Exit> Drain(Session& session, const Slots& slots, const std::string& reason,
                           const Waiting& waiting) {
  ASSIGN_OR_RETURN(v1::WorkerStatus worker, AskToCordon(session, slots, reason, /*drain=*/true));
  const absl::Time deadline = waiting.Deadline();
  std::string jobs = JobsOn(worker, slots);
  if (!waiting.no_wait && !jobs.empty()) {
    PrintMessage(absl::StrCat("Waiting for ", jobs, " to save and leave"));
    session.client.OutlastRestarts();
  }
  while (!waiting.no_wait && !jobs.empty()) {
    if (absl::Now() >= deadline) {
      return waiting.TimedOut(absl::StrCat(Describe(slots), " still runs ", jobs));
    }
    absl::SleepFor(kPollInterval);
    RETURN_IF_ERROR(Refresh(session, worker));
    jobs = JobsOn(worker, slots);
  }
  session.Print(WorkerToJson(worker),
                absl::StrCat(jobs.empty() ? "Drained " : "Draining ", Describe(slots)));
  return Exit::kSuccess;
}

}  // namespace baton::cli
