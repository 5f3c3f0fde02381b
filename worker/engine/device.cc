#include "worker/engine/device.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cuda/cuda_kernels.h"
#include "worker/engine/host_memory.h"

#ifdef USE_C10D_NCCL
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAFunctions.h>
#endif

namespace baton::engine {
namespace {

struct Gpu {
  std::string name;
  int major_version;
  size_t memory_bytes;
};

absl::StatusOr<std::vector<Gpu>> ListGpus() {
#ifdef USE_C10D_NCCL
  std::vector<Gpu> gpus;
  try {
    for (int i = 0; i < c10::cuda::device_count_ensure_non_zero(); ++i) {
      const cudaDeviceProp* properties = at::cuda::getDeviceProperties(i);
      gpus.push_back({properties->name, properties->major, properties->totalGlobalMem});
    }
  } catch (const c10::Error& error) {
    return absl::FailedPreconditionError(error.what_without_backtrace());
  }
  return gpus;
#else
  return absl::FailedPreconditionError("this build of Baton is for the CPU only");
#endif
}

// What LibTorch's grouped kernel needs; otherwise it loops over the experts itself.
bool HasGroupedProduct(const v1::JobSpec& job, const Gpu& gpu) {
  const v1::Moe& moe = job.model().moe();
  return job.precision().dtype() == v1::DTYPE_BF16 &&
         (gpu.major_version == 9 || gpu.major_version == 10) &&
         job.model().hidden_size() % 8 == 0 && moe.expert_hidden_size() % 8 == 0 &&
         moe.num_experts() / job.parallelism().expert() < 1024;
}

}  // namespace

v1::DeviceReport ProbeDevices() {
  v1::DeviceReport report;
  if (const absl::StatusOr<std::vector<Gpu>> gpus = ListGpus(); gpus.ok()) {
    for (const Gpu& gpu : *gpus) {
      report.add_gpus(gpu.name);
      report.add_gpu_memory_bytes(static_cast<int64_t>(gpu.memory_bytes));
    }
  } else {
    report.set_no_gpu_reason(gpus.status().message());
  }
  return report;
}

Device::Device(at::TensorOptions options, std::unique_ptr<kernels::Kernels> kernels,
               std::string name)
    : options_(options), kernels_(std::move(kernels)), name_(std::move(name)) {}

absl::StatusOr<Device> Device::Open(const v1::JobSpec& job, int index) {
  const at::TensorOptions options(job.precision().dtype() == v1::DTYPE_BF16 ? at::kBFloat16
                                                                            : at::kFloat);
  if (job.device() != v1::DEVICE_CUDA) {
    return Device(options, std::make_unique<kernels::cpu::CpuKernels>(), "cpu");
  }
  const absl::StatusOr<std::vector<Gpu>> gpus = ListGpus();
  if (!gpus.ok()) return gpus.status();
  if (index >= std::ssize(*gpus)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the rank was given GPU ", index, ", but sees only ", gpus->size()));
  }
  const Gpu& gpu = (*gpus)[index];
  at::accelerator::setDeviceIndex(index);
  // An exact resume needs attention's backward to add in a fixed order.
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
  at::globalContext().setAllowBF16ReductionCuBLAS(false);
  return Device(options.device(at::Device(at::kCUDA, index)),
                std::make_unique<kernels::cuda::CudaKernels>(HasGroupedProduct(job, gpu)),
                absl::StrCat("cuda (", gpu.name, ")"));
}

std::shared_ptr<c10d::Backend> Device::Connect(const comm::Membership& membership) const {
  return options_.device().is_cuda() ? comm::ConnectNccl(membership, options_.device())
                                     : comm::ConnectGloo(membership);
}

int64_t Device::PeakBytes() const {
  if (options_.device().is_cpu()) return PeakHostTensorBytes();
  constexpr auto kAllSizes = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  return at::accelerator::getDeviceStats(options_.device().index()).requested_bytes[kAllSizes].peak;
}

void Device::ResetPeakBytes() const {
  if (options_.device().is_cpu()) return ResetPeakHostTensorBytes();
  at::accelerator::resetPeakStats(options_.device().index());
}

v1::Runtime Device::Describe(int ranks) const {
  v1::Runtime runtime;
  runtime.set_device(name_);
  runtime.set_backend(ranks == 1 ? "none" : options_.device().is_cuda() ? "nccl" : "gloo");
  runtime.set_kernels(kernels_->Name());
  runtime.set_precision(options_.dtype() == at::kBFloat16 ? "bf16" : "fp32");
  runtime.set_threads_per_rank(at::get_num_threads());
  return runtime;
}

}  // namespace baton::engine
