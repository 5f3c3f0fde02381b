#include "cli/local_machine.h"

#include <sys/sysinfo.h>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/output.h"
#include "schedules/mesh.h"
#include "spec/parameters.h"

namespace baton::cli {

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
  // Each copy has at least bf16 weights and fp32 gradients, and AdamW's moments exist at least
  // once.
  constexpr double kBytesPerCopy = 6;
  constexpr double kMomentBytes = 8;
  const int ranks = schedules::WorldSize(job.parallelism());
  double needed = kProcessBytes * ranks;
  for (const spec::ParameterDeclaration& parameter : spec::DeclareParameters(job.model())) {
    const int copies = parameter.expert_dimension == spec::kNotSharded
                           ? ranks
                           : ranks / job.parallelism().expert();
    needed += static_cast<double>(parameter.elements()) * (kBytesPerCopy * copies + kMomentBytes);
  }
  if (needed <= static_cast<double>(memory_bytes)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "needs at least %.1f GiB to train on %s, and this machine has %.1f GiB", needed / kGiB,
      Plural(ranks, "CPU rank"), static_cast<double>(memory_bytes) / kGiB));
}

int64_t MachineMemoryBytes() {
  struct sysinfo info = {};
  PCHECK(sysinfo(&info) == 0);
  return static_cast<int64_t>((info.totalram + info.totalswap) * info.mem_unit);
}

}  // namespace baton::cli
