#include "cli/doctor/examination.h"

#include <future>

#include "absl/strings/str_cat.h"
#include "base/machine.h"
#include "base/text.h"
#include "cli/doctor/engine_checks.h"
#include "cli/doctor/hardware.h"
#include "cli/doctor/kernel_findings.h"
#include "cli/doctor/storage.h"
#include "cli/local_machine.h"
#include "cli/output.h"
#include "parameters/declaration.h"
#include "spec/gpu_options.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

v1::Device WantedDevice(const Examination& examination) {
  if (!examination.job) return v1::DEVICE_AUTO;
  return spec::HasGpuOptions(*examination.job) ? v1::DEVICE_CUDA : examination.job->device();
}

std::vector<v1::JobSpec> JobsOn(v1::Device device, const Examination& examination) {
  if (!examination.job) return JobsOfEachPrecision(device);
  v1::JobSpec job = spec::OnDevice(*examination.job, device);
  if (job.parallelism().automatic()) job.mutable_parallelism()->set_expert(1);
  return {job};
}

Finding DescribeCpu() {
  return {"devices", "cpu", Health::kOk,
          absl::StrCat(Plural(UsableCores(), "usable core"), ", ",
                       FormatBytes(MachineMemoryBytes()), " of memory and swap")};
}

void ExamineDevices(const Examination& examination, const agent::DoctorSettings& engine,
                    const v1::EngineSurvey& survey, const Report& report) {
  const v1::Device wanted = WantedDevice(examination);
  report(JudgeDriver(ReadNvidiaFacts(), survey, wanted));
  report(DescribeCpu());
  std::vector<int> gpus;
  if (wanted != v1::DEVICE_CPU) {
    for (const Finding& finding : JudgeGpus(survey)) report(finding);
    gpus = UsableGpus(survey);
  }
  const bool on_cpu = wanted != v1::DEVICE_CUDA;
  if (!on_cpu && gpus.empty()) {
    for (const char* check : {"kernels", "collectives"}) {
      report({check, "", Health::kSkipped, "the job needs a GPU, and none is usable",
              "mend that, and run this again"});
    }
    return;
  }

  std::vector<std::future<Findings>> devices;
  const auto start = [&](v1::Device device, int index, const std::string& name) {
    devices.push_back(std::async(std::launch::async, CheckKernels, engine,
                                 JobsOn(device, examination), index, name));
  };
  if (on_cpu) start(v1::DEVICE_CPU, 0, "cpu");
  for (const int gpu : gpus) start(v1::DEVICE_CUDA, gpu, absl::StrCat("gpu ", gpu));
  for (std::future<Findings>& device : devices) {
    for (const Finding& finding : device.get()) report(finding);
  }

  if (on_cpu) report(CheckCollectives(engine, v1::DEVICE_CPU, {0, 0}));
  if (!gpus.empty()) report(CheckCollectives(engine, v1::DEVICE_CUDA, gpus));
}

int64_t MostKeptBeforeASave(const v1::JobSpec& job) {
  const auto before_the_end = [&](int64_t interval) {
    return interval > 0 ? (job.training().steps() - 1) / interval : 0;
  };
  const v1::Checkpointing& settings = job.checkpoint();
  const int64_t recent =
      settings.keep() > 0 ? settings.keep() : before_the_end(settings.interval());
  return recent + before_the_end(settings.keep_every());
}

Storage StorageOf(const v1::JobSpec& job) {
  // A master weight and two moments, in fp32.
  constexpr int64_t kBytesAParameter = 12;
  return {job.checkpoint().directory(), kBytesAParameter * CountParameters(job.model()).total,
          MostKeptBeforeASave(job)};
}

}  // namespace

void Examine(const Examination& examination, const Report& report) {
  agent::DoctorSettings engine{.timeout = examination.timeout, .verbose = examination.verbose};
  const auto [finding, survey] = SurveyEngine(engine);
  report(finding);
  if (survey) {
    ExamineDevices(examination, engine, *survey, report);
  } else {
    for (const char* check : {"driver", "devices", "kernels", "collectives"}) {
      report(
          {check, "", Health::kSkipped, "it needs baton-engine", "mend that, and run this again"});
    }
  }
  report(JudgeSharedMemory(WantedDevice(examination)));
  if (examination.job) report(CheckStorage(StorageOf(*examination.job), examination.timeout));
  for (const std::string& folder : examination.folders) {
    report(CheckStorage({folder}, examination.timeout));
  }
}

}  // namespace baton::cli
