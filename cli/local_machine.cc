#include "cli/local_machine.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/machine.h"
#include "base/text.h"
#include "cli/output.h"
#include "planner/automatic.h"
#include "planner/describe.h"
#include "planner/state.h"
#include "preflight/shared_memory.h"
#include "schedules/mesh.h"
#include "spec/gpu_options.h"
#include "spec/resolve.h"
#include "worker/agent/devices.h"

namespace baton::cli {
namespace {

// Fixes the job's device, unless that gives it a problem.
bool TakeDevice(CheckedJob& job, int ranks, const v1::DeviceReport& devices) {
  const absl::StatusOr<DeviceChoice> choice = ChooseDevice(job.spec.device(), ranks, devices);
  if (!choice.ok()) {
    job.problems.Error("device", std::string(choice.status().message()));
    return false;
  }
  if (!choice->remark.empty()) PrintMessage(choice->remark);
  job.spec = spec::OnDevice(job.spec, choice->device);
  if (choice->device == v1::DEVICE_CPU) spec::RefuseGpuOptions(job.spec, job.problems);
  return job.valid();
}

}  // namespace

absl::StatusOr<DeviceChoice> ChooseDevice(v1::Device wanted, int ranks,
                                          const v1::DeviceReport& report) {
  if (wanted == v1::DEVICE_CPU) return DeviceChoice{v1::DEVICE_CPU, ""};
  const int gpus = report.gpus_size();
  if (gpus >= ranks) return DeviceChoice{v1::DEVICE_CUDA, ""};
  const std::string shortage = absl::StrCat("the job needs ", Plural(ranks, "GPU"),
                                            ", one a rank, and this machine has ", gpus);
  if (wanted == v1::DEVICE_AUTO) {
    return DeviceChoice{v1::DEVICE_CPU, gpus == 0 ? "" : absl::StrCat("Using the CPU: ", shortage)};
  }
  return absl::InvalidArgumentError(
      gpus == 0 ? absl::StrCat("is cuda, but no GPU can be used: ", report.no_gpu_reason())
                : absl::StrCat("is cuda, but ", shortage));
}

absl::Status CheckFitsInMemory(const v1::JobSpec& job, int64_t memory_bytes) {
  constexpr double kGiB = 1 << 30;
  // What a process with LibTorch takes before it has a model.
  constexpr double kProcessBytes = 32 << 20;
  const int ranks = schedules::WorldSize(job.parallelism());
  const int stage_ranks = ranks / job.parallelism().pipeline();
  const planner::Machine machine = planner::DefaultMachine(v1::DEVICE_CPU, ranks, memory_bytes);
  double needed = kProcessBytes * ranks;
  // The first rank of a stage holds no more than the others.
  for (int stage = 0; stage < job.parallelism().pipeline(); ++stage) {
    const planner::RankState state = planner::CountState(job, machine, stage);
    needed += (state.weights + state.gradients + state.optimizer) * stage_ranks;
  }
  if (needed <= static_cast<double>(memory_bytes)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "needs at least %.1f GiB to train on %s, and this machine has %.1f GiB", needed / kGiB,
      Plural(ranks, "CPU rank"), static_cast<double>(memory_bytes) / kGiB));
}

int64_t MachineMemoryBytes() {
  struct sysinfo info = {};
  PCHECK(sysinfo(&info) == 0);
  return UsableMemory() + static_cast<int64_t>(info.totalswap * info.mem_unit);
}

void ChooseLayout(CheckedJob& job, int most_ranks, const v1::DeviceReport& devices) {
  if (!job.spec.parallelism().automatic()) {
    if (most_ranks == 0) return;
    return job.problems.Error("parallelism", "--devices applies only to `parallelism: auto`");
  }
  const int count = most_ranks > 0 ? most_ranks : std::max(1, devices.gpus_size());
  if (!TakeDevice(job, count, devices)) return;
  const bool on_cpu = job.spec.device() == v1::DEVICE_CPU;
  const int64_t memory = agent::SlotMemory(job.spec.device(), count, devices);
  absl::StatusOr<v1::JobSpec> best = planner::WithBestLayout(
      job.spec, {.kind = job.spec.device(), .count = count, .memory = memory});
  if (!best.ok()) return job.problems.Error("parallelism", std::string(best.status().message()));
  job.spec = *std::move(best);
  PrintMessage(absl::StrFormat("Chose the layout for %s of %s: %s",
                               Plural(count, on_cpu ? "CPU rank" : "GPU"), FormatBytes(memory),
                               planner::DescribeLayout(job.spec)));
}

void FitToMachine(CheckedJob& job, const v1::DeviceReport& devices) {
  const int ranks = schedules::WorldSize(job.spec.parallelism());
  if (!TakeDevice(job, ranks, devices)) return;
  if (job.spec.device() != v1::DEVICE_CPU) {
    if (const auto warning = preflight::SharedMemoryWarning(); warning && ranks > 1) {
      PrintMessage(absl::StrCat("Warning: ", *warning));
    }
    return;
  }
  if (const absl::Status fits = CheckFitsInMemory(job.spec, MachineMemoryBytes()); !fits.ok()) {
    job.problems.Error("model", std::string(fits.message()));
  }
}

}  // namespace baton::cli
