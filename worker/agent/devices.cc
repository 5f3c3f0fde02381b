#include "worker/agent/devices.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/child_process.h"
#include "base/machine.h"
#include "base/status_macros.h"
#include "google/protobuf/util/json_util.h"

namespace baton::agent {
namespace {

// 0 if OMP_NUM_THREADS is not set.
absl::StatusOr<int> ThreadsFromEnvironment() {
  const char* variable = std::getenv("OMP_NUM_THREADS");
  const std::string_view text = variable == nullptr ? "" : variable;
  int threads = 0;
  if (text.empty()) return threads;
  // A list gives the sizes of nested teams, outermost first.
  if (absl::SimpleAtoi(text.substr(0, text.find(',')), &threads) && threads > 0) return threads;
  return absl::InvalidArgumentError(
      absl::StrCat("OMP_NUM_THREADS is \"", text, "\"; make it a positive number, or unset it"));
}

}  // namespace

absl::StatusOr<std::string> FindEngine(const std::string& engine_path) {
  std::error_code error;
  std::string path =
      engine_path.empty()
          ? std::filesystem::read_symlink("/proc/self/exe", error).replace_filename("baton-engine")
          : std::filesystem::absolute(engine_path, error);
  const bool executable = access(path.c_str(), X_OK) == 0;
  const std::string problem =
      absl::StrCat("cannot run ", path, ": ", executable ? "not a file" : std::strerror(errno));
  if (executable && std::filesystem::is_regular_file(path, error)) return path;
  if (!engine_path.empty()) return absl::InvalidArgumentError(problem);
  return absl::FailedPreconditionError(problem + "; baton-engine must be installed beside baton");
}

bool HasGpuDeviceNodes(const std::string& root) {
  std::error_code error;
  // The second is how WSL offers a GPU.
  return std::filesystem::exists(root + "/dev/nvidiactl", error) ||
         std::filesystem::exists(root + "/dev/dxg", error);
}

absl::StatusOr<v1::DeviceReport> ProbeDevices(const std::string& engine_path) {
  ASSIGN_OR_RETURN(const std::string engine, FindEngine(engine_path));
  if (HasGpuDeviceNodes()) return RunProbe(engine);
  v1::DeviceReport report;
  report.set_no_gpu_reason("this machine has no NVIDIA device");
  return report;
}

absl::StatusOr<v1::DeviceReport> RunProbe(const std::string& engine) {
  ASSIGN_OR_RETURN(FdPair output, MakePipe());
  ASSIGN_OR_RETURN(const pid_t child, Spawn({{engine, "--probe"}, {}, {output.child.get(), 2}}));
  output.child.Close();
  std::string json;
  char buffer[4096];
  for (;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(output.parent.get(), buffer, sizeof buffer));
    if (count <= 0) break;
    json.append(buffer, count);
  }
  AwaitEnd(child);
  if (const int status = Reap(child); status != 0) {
    return absl::InternalError(absl::StrCat(engine, " --probe ", DescribeWaitStatus(status)));
  }
  v1::DeviceReport report;
  if (!google::protobuf::util::JsonStringToMessage(json, &report).ok()) {
    return absl::InternalError(absl::StrCat(engine, " --probe printed no device report: ", json));
  }
  return report;
}

int64_t SlotMemory(v1::Device device, int slots, const v1::DeviceReport& devices) {
  if (device == v1::DEVICE_CPU) return UsableMemory() / slots;
  const auto& sizes = devices.gpu_memory_bytes();
  return sizes.size() < slots ? 0 : *std::min_element(sizes.begin(), sizes.begin() + slots);
}

absl::StatusOr<SlotPlan> PlanSlots(v1::Device device, int slots, int threads,
                                   const v1::DeviceReport& devices, int cores) {
  if (slots < 0 || threads < 0) {
    return absl::InvalidArgumentError("slots and threads cannot be negative");
  }
  const int gpus = devices.gpus_size();
  SlotPlan plan;
  if (device == v1::DEVICE_CUDA || (device != v1::DEVICE_CPU && gpus > 0)) {
    if (gpus == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("cuda was asked for, but no GPU is usable: ", devices.no_gpu_reason()));
    }
    if (slots > gpus) {
      return absl::InvalidArgumentError(
          absl::StrCat(slots,
                       " slots need as many GPUs, as NCCL refuses two ranks on one, and this "
                       "machine has ",
                       gpus, "; ask for fewer slots, or for the cpu device"));
    }
    plan.device = v1::DEVICE_CUDA;
    plan.slots = gpus;
  }
  if (slots > 0) plan.slots = slots;
  if (threads == 0) {
    ASSIGN_OR_RETURN(threads, ThreadsFromEnvironment());
  }
  plan.threads = threads > 0 ? threads : std::max(1, cores / plan.slots);
  plan.oversubscribed = int64_t{plan.slots} * plan.threads > cores;
  plan.memory = SlotMemory(plan.device, plan.slots, devices);
  return plan;
}

}  // namespace baton::agent
