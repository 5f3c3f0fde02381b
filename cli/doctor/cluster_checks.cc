#include "cli/doctor/cluster_checks.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "base/status_macros.h"
#include "cli/doctor/kernel_findings.h"
#include "cli/output.h"

namespace baton::cli {
namespace {

struct Member {
  std::string name;
  int slot;
  std::unique_ptr<Examinee> process;
  absl::StatusOr<v1::DoctorReply> reply = absl::UnknownError("not asked yet");
  // It was stopped because another had failed.
  bool cut_short = false;
};

std::optional<int> FreeSlot(const v1::WorkerStatus& worker) {
  std::optional<int> best;
  // A cordoned slot may be what the caller wants checked, but only if there is no other.
  for (const v1::SlotStatus& slot : worker.slots()) {
    if (!slot.job().empty()) continue;
    if (!slot.cordoned() && !slot.quarantined()) return slot.slot();
    best = best.value_or(slot.slot());
  }
  return best;
}

absl::StatusOr<std::vector<v1::WorkerStatus>> ListWanted(Client& client,
                                                         const std::vector<std::string>& names) {
  ASSIGN_OR_RETURN(std::vector<v1::WorkerStatus> workers, client.Workers(""));
  for (const std::string& name : names) {
    if (std::ranges::count(workers, name, &v1::WorkerStatus::name) > 0) continue;
    return absl::NotFoundError(
        absl::StrCat("no worker is named \"", name, "\"; see `baton workers`"));
  }
  std::erase_if(workers, [&](const v1::WorkerStatus& worker) {
    return !names.empty() && std::ranges::count(names, worker.name()) == 0;
  });
  return workers;
}

std::vector<Member> Enlist(Client& client, const std::vector<v1::WorkerStatus>& workers,
                           v1::Device device, const Report& report) {
  std::vector<Member> members;
  for (const v1::WorkerStatus& worker : workers) {
    const std::string& name = worker.name();
    const std::optional<int> slot = FreeSlot(worker);
    if (!worker.connected() || worker.leaving()) {
      report({"workers", name, Health::kWarning, "it is away or shutting down", "see its log"});
    } else if (!members.empty() && members.back().name == name) {
      report({"workers", name, Health::kWarning,
              "several workers have this name, and only one is checked",
              "give each its own --name"});
    } else if (worker.device() != device) {
      report({"workers", name, Health::kSkipped, "it has CPU slots, and others have GPUs",
              "name only workers of one kind"});
    } else if (!slot) {
      report({"workers", name, Health::kSkipped, "all its slots are busy",
              "run this again when one is free, or after `baton drain`"});
    } else {
      members.emplace_back(name, *slot, client.Examine(name));
    }
  }
  return members;
}

// Asks all at once, and sets their replies. In a `group`, one failure ends the others' wait too.
void AskAll(std::span<Member> members, absl::Duration timeout, bool group,
            absl::FunctionRef<v1::DoctorRequest(int)> request_of) {
  absl::Mutex mutex;
  std::vector<bool> answered(members.size());
  bool failed = false;
  std::vector<std::jthread> threads;
  threads.reserve(members.size());
  for (int i = 0; i < std::ssize(members); ++i) {
    threads.emplace_back([&, i, request = request_of(i)] {
      members[i].reply = members[i].process->Ask(request);
      const absl::MutexLock lock(mutex);
      answered[i] = true;
      failed = failed || !members[i].reply.ok();
    });
  }
  const auto settled = [&] {
    return (group && failed) || std::ranges::count(answered, false) == 0;
  };
  const bool in_time = mutex.LockWhenWithTimeout(absl::Condition(&settled), timeout);
  const std::vector<bool> heard = answered;
  mutex.unlock();
  for (size_t i = 0; i < members.size(); ++i) {
    if (heard[i]) continue;
    members[i].process->Cancel();
    threads[i].join();
    members[i].cut_short = in_time;
    members[i].reply =
        absl::DeadlineExceededError(absl::StrCat("no answer within ", FormatTimeSpan(timeout)));
  }
}

// What went wrong in a group, each cause once; or empty.
std::string Failures(const std::vector<Member>& members) {
  std::map<std::string_view, std::vector<std::string_view>> names_by_cause;
  for (const Member& member : members) {
    if (!member.reply.ok() && !member.cut_short)
      names_by_cause[member.reply.status().message()].push_back(member.name);
  }
  return absl::StrJoin(names_by_cause, "; ", [](std::string* out, const auto& entry) {
    absl::StrAppend(out, absl::StrJoin(entry.second, ", "), ": ", entry.first);
  });
}

class ClusterCheck {
 public:
  ClusterCheck(std::vector<Member> members, v1::Device device, absl::Duration timeout,
               const Report& report)
      : members_(std::move(members)),
        job_(JobsOfEachPrecision(device).front()),
        timeout_(timeout),
        report_(report) {}

  // Leaves out the workers on which they cannot run at all. An error is about the call itself.
  absl::Status CheckKernels() {
    AskAll(members_, timeout_, /*group=*/false, [&](int rank) {
      v1::DoctorRequest request = RequestFor(rank);
      request.mutable_kernels();
      return request;
    });
    for (const Member& member : members_) {
      const absl::Status& status = member.reply.status();
      if (absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status)) return status;
      if (absl::IsUnimplemented(status))
        return absl::UnimplementedError(
            "the controller runs a release of Baton that cannot examine workers");
      if (!status.ok()) {
        report_({"engine", member.name, Health::kFailed, std::string(status.message()),
                 "run `baton doctor` on that machine"});
        continue;
      }
      for (const Finding& finding :
           JudgeKernels(member.name, {{job_.precision(), member.reply->kernels()}}))
        report_(finding);
    }
    std::erase_if(members_, [](const Member& member) { return !member.reply.ok(); });
    return absl::OkStatus();
  }

  Network CheckNetwork() {
    const std::string backend = job_.device() == v1::DEVICE_CUDA ? "nccl" : "gloo";
    if (members_.size() < 2) {
      report_({"collectives", backend, Health::kSkipped, "fewer than two workers can take part",
               "start or free another, and run this again"});
      return {};
    }
    if (const std::string failures = FormGroupAndMeasure(); !failures.empty()) {
      report_(
          {"collectives", backend, Health::kFailed, failures,
           "let the workers reach each other on all TCP ports, at the addresses that they "
           "advertise (--advertise-address); with NCCL, also check NCCL_SOCKET_IFNAME. Name two "
           "workers at a time to find the broken link"});
      return {};
    }
    report_({"collectives", backend, Health::kOk,
             absl::StrCat("every result is right among ", Plural(std::ssize(members_), "worker"))});
    Network network;
    for (const Member& member : members_)
      network.emplace_back(member.name, member.reply->network());
    for (const Finding& finding : JudgeNetwork(network)) report_(finding);
    return network;
  }

 private:
  v1::DoctorRequest RequestFor(int rank) const {
    v1::DoctorRequest request;
    *request.mutable_job() = job_;
    if (job_.device() == v1::DEVICE_CUDA) request.set_device_index(members_[rank].slot);
    return request;
  }

  // Returns what Failures does.
  std::string FormGroupAndMeasure() {
    const int size = std::ssize(members_);
    AskAll(std::span(members_).first(1), timeout_, /*group=*/true, [&](int) {
      v1::DoctorRequest request;
      request.mutable_host_group()->set_ranks(size);
      return request;
    });
    if (std::string failures = Failures(members_); !failures.empty()) return failures;

    const v1::Rendezvous rendezvous = members_[0].reply->rendezvous();
    AskAll(members_, timeout_, /*group=*/true, [&](int rank) {
      v1::DoctorRequest request = RequestFor(rank);
      *request.mutable_collectives()->mutable_rendezvous() = rendezvous;
      request.mutable_collectives()->set_rank(rank);
      request.mutable_collectives()->set_ranks(size);
      return request;
    });
    if (std::string failures = Failures(members_); !failures.empty()) return failures;

    AskAll(members_, timeout_, /*group=*/true, [&](int rank) {
      v1::DoctorRequest request = RequestFor(rank);
      request.mutable_network();
      return request;
    });
    return Failures(members_);
  }

  std::vector<Member> members_;
  const v1::JobSpec job_;
  const absl::Duration timeout_;
  const Report& report_;
};

}  // namespace

absl::StatusOr<Network> ExamineWorkers(Client& client, const std::vector<std::string>& names,
                                       absl::Duration timeout, const Report& report) {
  ASSIGN_OR_RETURN(const std::vector<v1::WorkerStatus> workers, ListWanted(client, names));
  const bool gpus = std::ranges::count(workers, v1::DEVICE_CUDA, &v1::WorkerStatus::device) > 0;
  const v1::Device device = gpus ? v1::DEVICE_CUDA : v1::DEVICE_CPU;
  std::vector<Member> members = Enlist(client, workers, device, report);
  if (members.empty()) {
    report({"workers", "", Health::kFailed,
            workers.empty() ? "the controller has none" : "none can be checked now",
            "see `baton workers`"});
    return Network();
  }
  ClusterCheck check(std::move(members), device, timeout, report);
  RETURN_IF_ERROR(check.CheckKernels());
  return check.CheckNetwork();
}

}  // namespace baton::cli
