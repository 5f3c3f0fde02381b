#include "cli/doctor/hardware.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "cli/output.h"
#include "preflight/shared_memory.h"
#include "worker/agent/devices.h"

namespace baton::cli {
namespace {

constexpr int kOldestCapability = 80;
constexpr char kToUseGpus[] = "to check the GPUs, leave out the job or change its `device`";

std::string FirstLine(const std::filesystem::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// The number before the first dot, or 0 if `version` is not one.
int MajorOf(std::string_view version) {
  const size_t dot = version.find('.');
  int major = 0;
  return dot != std::string_view::npos && absl::SimpleAtoi(version.substr(0, dot), &major) ? major
                                                                                           : 0;
}

// A build for the CPU is judged by what ./dev would build for a GPU.
int CudaMajor(const v1::EngineSurvey& engine) {
  return engine.cuda_version() == 0 ? 13 : engine.cuda_version() / 1000;
}

int OldestDriver(const v1::EngineSurvey& engine) { return CudaMajor(engine) >= 13 ? 580 : 525; }

// Why no GPU can be used, from the hardware upwards.
Finding ExplainNoGpu(const NvidiaFacts& facts, const v1::EngineSurvey& engine) {
  const bool for_cuda = engine.cuda_version() != 0;
  const auto warning = [](std::string detail, std::string remedy) {
    return Finding{"driver", "", Health::kWarning, std::move(detail), std::move(remedy)};
  };
  const std::string install =
      absl::StrCat("install NVIDIA driver ", OldestDriver(engine), " or newer, and restart",
                   for_cuda ? "" : "; then build Baton again, which picks CUDA");
  if (facts.driver_version.empty() && !facts.device_files) {
    if (facts.gpus_on_bus > 0) {
      return warning(absl::StrCat("this machine has ", Plural(facts.gpus_on_bus, "NVIDIA GPU"),
                                  ", but no driver is loaded"),
                     install);
    }
    if (for_cuda) {
      return warning("this build is for CUDA, but this machine has no NVIDIA GPU",
                     "use a machine with one; for the CPU, BATON_BUILD=cpu builds a smaller Baton");
    }
    return {"driver", "", Health::kSkipped, "this machine has no NVIDIA GPU",
            "to train on a GPU, build Baton on a machine that has one"};
  }
  if (!facts.driver_version.empty() && MajorOf(facts.driver_version) < OldestDriver(engine)) {
    return warning(
        absl::StrCat("driver ", facts.driver_version, " is too old for CUDA ", CudaMajor(engine)),
        install);
  }
  if (!facts.device_files) {
    return warning(
        absl::StrCat("driver ", facts.driver_version, " is loaded, but /dev/nvidiactl is missing"),
        "give Docker `--gpus all`, or in Kubernetes request nvidia.com/gpu; outside a container, "
        "run nvidia-modprobe -c 0 -u");
  }
  if (!for_cuda) {
    return warning("this machine has an NVIDIA GPU, but this build of Baton is for the CPU only",
                   "build it again with BATON_BUILD=cuda");
  }
  if (facts.visible_devices) {
    return warning(absl::StrCat("CUDA_VISIBLE_DEVICES is \"", *facts.visible_devices,
                                "\", and CUDA offers no GPU: ", engine.no_gpu_reason()),
                   "unset it, or list GPUs that nvidia-smi -L shows");
  }
  return {"driver", "", Health::kFailed,
          absl::StrCat("CUDA offers no GPU: ", engine.no_gpu_reason()),
          "see what nvidia-smi says; restart after an update of the driver, and on a machine with "
          "NVSwitch start nvidia-fabricmanager"};
}

Finding JudgeGpu(const v1::GpuSurvey& gpu, int index) {
  Finding finding{"devices", absl::StrCat("gpu ", index), Health::kFailed,
                  absl::StrCat(gpu.name(), ", compute capability ", gpu.compute_capability() / 10,
                               ".", gpu.compute_capability() % 10)};
  if (gpu.compute_capability() < kOldestCapability) {
    finding.remedy = "use a GPU of 8.0 or more, and leave this one out of CUDA_VISIBLE_DEVICES";
    return finding;
  }
  if (!gpu.error().empty()) {
    absl::StrAppend(&finding.detail, ", does not open: ", gpu.error());
    finding.remedy =
        "look in nvidia-smi -q for other processes, an exclusive compute mode and ECC errors";
    return finding;
  }
  absl::StrAppend(&finding.detail, ", ", FormatBytes(gpu.free_bytes()), " free of ",
                  FormatBytes(gpu.memory_bytes()));
  // The driver and the process that asks take several hundred MiB themselves.
  const bool shared =
      gpu.memory_bytes() - gpu.free_bytes() > std::max(gpu.memory_bytes() / 10, int64_t{1} << 30);
  finding.health = shared ? Health::kWarning : Health::kOk;
  if (shared)
    finding.remedy = "end the processes that nvidia-smi lists: a rank expects a whole GPU";
  return finding;
}

}  // namespace

NvidiaFacts ReadNvidiaFacts(const std::string& root) {
  NvidiaFacts facts;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(root + "/sys/bus/pci/devices", error), end;
       !error && entry != end; entry.increment(error)) {
    // Class 3 is a display controller. The same vendor makes sound devices and switches.
    if (FirstLine(entry->path() / "vendor") == "0x10de" &&
        FirstLine(entry->path() / "class").starts_with("0x03")) {
      ++facts.gpus_on_bus;
    }
  }
  // The words before the version differ between the open and the proprietary module.
  const std::string banner = FirstLine(root + "/proc/driver/nvidia/version");
  for (const std::string_view word : absl::StrSplit(banner, ' ')) {
    if (facts.driver_version.empty() && MajorOf(word) > 0) facts.driver_version = word;
  }
  facts.device_files = agent::HasGpuDeviceNodes(root);
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) facts.visible_devices = visible;
  return facts;
}

Finding JudgeDriver(const NvidiaFacts& facts, const v1::EngineSurvey& engine, v1::Device wanted) {
  if (wanted == v1::DEVICE_CPU) {
    return {"driver", "", Health::kSkipped, "the job runs on the CPU", kToUseGpus};
  }
  // CUDA has the last word: with its compatibility package, an older driver works too.
  if (!engine.gpus().empty()) {
    return {"driver", "", Health::kOk,
            absl::StrCat(facts.driver_version.empty() ? "it" : facts.driver_version, " runs CUDA ",
                         CudaMajor(engine), " on ", Plural(engine.gpus_size(), "GPU"))};
  }
  Finding finding = ExplainNoGpu(facts, engine);
  if (wanted == v1::DEVICE_CUDA) {
    finding.health = Health::kFailed;
    finding.detail = "the job needs a GPU, and " + finding.detail;
  }
  return finding;
}

Findings JudgeGpus(const v1::EngineSurvey& engine) {
  Findings findings;
  const auto& gpus = engine.gpus();
  for (int i = 0; i < gpus.size(); ++i) findings.push_back(JudgeGpu(gpus[i], i));
  if (std::ranges::any_of(gpus, [&](const auto& gpu) { return gpu.name() != gpus[0].name(); })) {
    findings.push_back({"devices", "", Health::kWarning,
                        "the GPUs differ, and a job goes at the pace of its slowest",
                        "choose GPUs of one kind with CUDA_VISIBLE_DEVICES"});
  }
  return findings;
}

std::vector<int> UsableGpus(const v1::EngineSurvey& engine) {
  std::vector<int> usable;
  for (int i = 0; i < engine.gpus_size(); ++i) {
    if (JudgeGpu(engine.gpus(i), i).health != Health::kFailed) usable.push_back(i);
  }
  return usable;
}

Finding JudgeSharedMemory(v1::Device wanted, const std::string& path) {
  if (wanted == v1::DEVICE_CPU) {
    return {"shared_memory", "", Health::kSkipped, "the job runs on the CPU, which needs none",
            kToUseGpus};
  }
  const std::optional<std::string> warning = preflight::SharedMemoryWarning(path);
  if (!warning) return {"shared_memory", "", Health::kOk, path + " has room for NCCL"};
  // Its first sentence is what was found.
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(*warning, absl::MaxSplits(". ", 1));
  return {"shared_memory", "", Health::kWarning, parts.first, parts.second};
}

}  // namespace baton::cli
