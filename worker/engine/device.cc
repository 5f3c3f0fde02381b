#include "worker/engine/device.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cuda/cuda_kernels.h"
#include "kernels/fp8/cpu.h"
#include "kernels/fp8/cuda.h"
#include "kernels/fp8/reference.h"
#include "worker/engine/gpu_products.h"
#include "worker/engine/host_memory.h"
#include "worker/engine/peak_flops.h"
#include "worker/fp8/recipe.h"

#ifdef USE_C10D_NCCL
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAFunctions.h>
#endif

namespace baton::engine {
namespace {

struct Gpu {
  std::string name;
  int major_version;
  int minor_version;
  size_t memory_bytes;
};

absl::StatusOr<std::vector<Gpu>> ListGpus() {
#ifdef USE_C10D_NCCL
  std::vector<Gpu> gpus;
  try {
    for (int i = 0; i < c10::cuda::device_count_ensure_non_zero(); ++i) {
      const cudaDeviceProp* properties = at::cuda::getDeviceProperties(i);
      gpus.push_back(
          {properties->name, properties->major, properties->minor, properties->totalGlobalMem});
    }
  } catch (const c10::Error& error) {
    return absl::FailedPreconditionError(error.what_without_backtrace());
  }
  return gpus;
#else
  return absl::FailedPreconditionError("this build of Baton is for the CPU only");
#endif
}

at::TensorOptions OptionsOf(const v1::JobSpec& job) {
  const v1::Dtype dtype = job.precision().dtype();
  if (dtype == v1::DTYPE_FP16) return at::kHalf;
  return dtype == v1::DTYPE_BF16 ? at::kBFloat16 : at::kFloat;
}

const char* NameOf(caffe2::TypeMeta dtype) {
  if (dtype == at::kHalf) return "fp16";
  return dtype == at::kBFloat16 ? "bf16" : "fp32";
}

// The CPU build has no code for them, and lists no GPU to ask for them.
std::unique_ptr<kernels::Kernels> NewCudaKernels([[maybe_unused]] bool grouped) {
#ifdef USE_C10D_NCCL
  return std::make_unique<kernels::cuda::CudaKernels>(grouped);
#else
  return nullptr;
#endif
}

std::unique_ptr<kernels::fp8::Fp8Kernels> NewCudaFp8Kernels(
    [[maybe_unused]] const kernels::Kernels& products, [[maybe_unused]] GpuProducts choice) {
#ifdef USE_C10D_NCCL
  return std::make_unique<kernels::fp8::CudaKernels>(products, choice.native_fp8,
                                                     choice.fp8_experts);
#else
  return nullptr;
#endif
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
    : options_(options),
      kernels_(std::make_unique<kernels::FallbackKernels>(std::move(kernels))),
      name_(std::move(name)) {}

absl::StatusOr<Device> Device::Open(const v1::JobSpec& job, int index) {
  if (job.device() == v1::DEVICE_CUDA) return OpenGpu(job, index);
  Device device(OptionsOf(job), std::make_unique<kernels::cpu::CpuKernels>(), "cpu");
  if (!job.precision().has_fp8()) return device;
  device.fp8_settings_ = job.precision().fp8();
  device.UseFp8([](const kernels::Kernels& products) {
    return std::make_unique<kernels::fp8::CpuKernels>(products);
  });
  return device;
}

absl::StatusOr<Device> Device::OpenGpu(const v1::JobSpec& job, int index) {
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
  // Some containers turn it on through the environment.
  at::globalContext().setAllowTF32CuBLAS(false);
  at::globalContext().setAllowBF16ReductionCuBLAS(false);
  at::globalContext().setAllowFP16ReductionCuBLAS(false);
  const absl::StatusOr<GpuProducts> choice =
      ChooseGpuProducts(job, gpu.major_version, gpu.minor_version, at::Context::versionCUDART());
  if (!choice.ok()) return choice.status();
  Device device(OptionsOf(job).device(at::Device(at::kCUDA, index)),
                NewCudaKernels(choice->grouped), absl::StrCat("cuda (", gpu.name, ")"));
  device.memory_bytes_ = static_cast<int64_t>(gpu.memory_bytes);
  if (!job.precision().has_fp8()) return device;
  device.fp8_settings_ = job.precision().fp8();
  device.UseFp8(
      [&](const kernels::Kernels& products) { return NewCudaFp8Kernels(products, *choice); });
  return device;
}

void Device::UseFp8(const Fp8Factory& make) {
  fp8_ = std::make_unique<kernels::FallbackFp8Kernels>(
      make(*kernels_), std::make_unique<kernels::fp8::ReferenceKernels>(*kernels_));
}

const kernels::fp8::Fp8Kernels& Device::HostFp8() {
  static const kernels::cpu::CpuKernels products;
  static const kernels::fp8::CpuKernels kernels(products);
  return kernels;
}

std::vector<kernels::Mismatch> Device::CheckKernels() const {
  std::vector<kernels::Mismatch> mismatches = kernels::Check(*kernels_, options_);
  if (!fp8_settings_) return mismatches;
  const fp8::Rules rules = fp8::RulesOf(*fp8_settings_);
  const kernels::ReferenceKernels products;
  std::ranges::move(
      kernels::Check(*fp8_, kernels::fp8::ReferenceKernels(products), options_,
                     {rules[fp8::kInput], rules[fp8::kWeight], rules[fp8::kGradient]}),
      std::back_inserter(mismatches));
  return mismatches;
}

void Device::FallBack(const v1::KernelFallback& fallback) {
  if (std::ranges::count(fallbacks_, fallback.kernel(), &v1::KernelFallback::kernel) > 0) return;
  fallbacks_.push_back(fallback);
  kernels_->UseReferenceFor(fallback.kernel());
  if (fp8_ != nullptr) fp8_->UseReferenceFor(fallback.kernel());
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
  runtime.set_precision(NameOf(options_.dtype()));
  if (fp8_settings_) {
    absl::StrAppend(runtime.mutable_precision(), ", fp8 ", fp8::Describe(*fp8_settings_), " (",
                    fp8_->Name(), ")");
  }
  runtime.mutable_kernel_fallbacks()->Assign(fallbacks_.begin(), fallbacks_.end());
  runtime.set_threads_per_rank(at::get_num_threads());
  runtime.set_device_memory_bytes(memory_bytes_);
  return runtime;
}

void Device::AddPeakFlops(v1::Runtime& runtime) const {
  const std::optional<double> rated =
      options_.dtype() == at::kFloat ? std::nullopt : RatedFlops(name_);
  runtime.set_peak_flops(rated ? *rated : MeasureFlops(*kernels_, options_));
  runtime.set_peak_flops_measured(!rated);
}

}  // namespace baton::engine
