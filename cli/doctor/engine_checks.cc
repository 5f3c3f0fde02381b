#include "cli/doctor/engine_checks.h"

#include <deque>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/version.h"
#include "cli/doctor/kernel_findings.h"
#include "cli/output.h"
#include "worker/agent/devices.h"

namespace baton::cli {
namespace {

absl::Status OfRank(int rank, const absl::Status& error) {
  return WithContext(error, absl::StrCat("rank ", rank));
}

// Returns at the first failure, since the other ranks would wait for that one for ever.
absl::Status AwaitRanks(std::deque<agent::DoctorProcess>& ranks) {
  std::vector<agent::DoctorProcess*> waiting;
  std::vector<int> numbers;
  for (agent::DoctorProcess& rank : ranks) {
    numbers.push_back(std::ssize(waiting));
    waiting.push_back(&rank);
  }
  while (!waiting.empty()) {
    const absl::StatusOr<size_t> ready = agent::DoctorProcess::AwaitAny(waiting);
    if (!ready.ok()) {
      return absl::DeadlineExceededError(
          absl::StrCat(ready.status().message(), numbers.size() == 1 ? " on rank " : " on ranks ",
                       absl::StrJoin(numbers, ", ")));
    }
    const absl::Status status = waiting[*ready]->Receive().status();
    if (!status.ok()) return OfRank(numbers[*ready], status);
    waiting.erase(waiting.begin() + *ready);
    numbers.erase(numbers.begin() + *ready);
  }
  return absl::OkStatus();
}

absl::Status RunGroup(const agent::DoctorSettings& settings, v1::Device device,
                      const std::vector<int>& device_indices) {
  const int size = std::ssize(device_indices);
  // Every rank lives until all have answered, so none breaks another's last operation.
  std::deque<agent::DoctorProcess> ranks;
  for (int rank = 0; rank < size; ++rank) ranks.emplace_back(settings);
  v1::DoctorRequest request;
  request.mutable_host_group()->set_ranks(size);
  const absl::StatusOr<v1::DoctorReply> hosted = ranks[0].Ask(request);
  if (!hosted.ok()) return OfRank(0, hosted.status());

  *request.mutable_job() = JobsOfEachPrecision(device).front();
  v1::CollectivesTask& task = *request.mutable_collectives();
  *task.mutable_rendezvous() = hosted->rendezvous();
  task.set_ranks(size);
  for (int rank = 0; rank < size; ++rank) {
    task.set_rank(rank);
    request.set_device_index(device_indices[rank]);
    ranks[rank].Send(request);
  }
  return AwaitRanks(ranks);
}

}  // namespace

SurveyedEngine SurveyEngine(agent::DoctorSettings& settings) {
  const auto failed = [](std::string_view detail, std::string remedy) {
    return SurveyedEngine{{"engine", "", Health::kFailed, std::string(detail), std::move(remedy)}};
  };
  const std::string reinstall = "install both programs from one build, with ./dev install DIR";
  const absl::StatusOr<std::string> path = agent::FindEngine("");
  if (!path.ok()) return failed(path.status().message(), reinstall);
  settings.run = [engine = *path](Command command) {
    command.arguments.insert(command.arguments.begin(), engine);
    return Spawn(command);
  };

  v1::DoctorRequest request;
  request.mutable_survey();
  const absl::StatusOr<v1::DoctorReply> reply = agent::DoctorProcess(settings).Ask(request);
  if (absl::IsUnimplemented(reply.status())) {
    return failed(absl::StrCat(*path, " is older than this baton"), reinstall);
  }
  if (absl::IsDeadlineExceeded(reply.status())) {
    return failed(reply.status().message(),
                  "on a busy machine or a slow disk raise --timeout; if nvidia-smi hangs too, "
                  "restart the machine");
  }
  if (!reply.ok()) return failed(reply.status().message(), reinstall);
  const v1::EngineSurvey& survey = reply->survey();
  if (survey.version() != kVersion) {
    return failed(
        absl::StrCat(*path, " is release ", survey.version(), ", and this baton is ", kVersion),
        reinstall);
  }
  const int cuda = survey.cuda_version();
  return {{"engine", "", Health::kOk,
           absl::StrCat(
               *path, " is release ", kVersion, ", built for ",
               cuda == 0 ? "the CPU" : absl::StrCat("CUDA ", cuda / 1000, ".", cuda % 1000 / 10))},
          survey};
}

Findings CheckKernels(const agent::DoctorSettings& settings, const std::vector<v1::JobSpec>& jobs,
                      int device_index, const std::string& name) {
  std::vector<KernelOutcome> outcomes;
  std::optional<agent::DoctorProcess> engine;
  for (const v1::JobSpec& job : jobs) {
    if (!engine) engine.emplace(settings);
    v1::DoctorRequest request;
    *request.mutable_job() = job;
    request.set_device_index(device_index);
    request.mutable_kernels();
    const absl::StatusOr<v1::DoctorReply> reply = engine->Ask(request);
    if (reply.ok()) {
      outcomes.push_back({job.precision(), reply->kernels()});
      continue;
    }
    outcomes.push_back({job.precision(), reply.status()});
    if (absl::IsDeadlineExceeded(reply.status())) break;
    // After a fault, a GPU does no more work for that process.
    engine.reset();
  }
  Findings findings = JudgeKernels(name, outcomes);
  if (const int64_t left = std::ssize(jobs) - std::ssize(outcomes); left > 0) {
    findings.push_back({"kernels", name, Health::kSkipped,
                        absl::StrCat(Plural(left, "more precision"), ", after the hang"),
                        "mend that, and run this again"});
  }
  return findings;
}

Finding CheckCollectives(const agent::DoctorSettings& settings, v1::Device device,
                         const std::vector<int>& device_indices) {
  const bool nccl = device == v1::DEVICE_CUDA;
  const std::string backend = nccl ? "nccl" : "gloo";
  const absl::Status status = RunGroup(settings, device, device_indices);
  if (status.ok()) {
    return {"collectives", backend, Health::kOk,
            absl::StrCat("every result is right in a group of ",
                         Plural(std::ssize(device_indices), "rank"))};
  }
  return {"collectives", backend, Health::kFailed, std::string(status.message()),
          nccl ? "run this again with NCCL_DEBUG=INFO and --verbose. If it passes with "
                 "NCCL_P2P_DISABLE=1, turn off PCI ACS or the IOMMU; if with NCCL_SHM_DISABLE=1, "
                 "enlarge /dev/shm"
               : "let processes connect to each other on 127.0.0.1, and see what --verbose prints; "
                 "on a busy machine raise --timeout"};
}

}  // namespace baton::cli
