#include "worker/engine/doctor/examiner.h"

#include <stdexcept>

#include "base/address.h"
#include "base/version.h"
#include "worker/engine/device.h"
#include "worker/engine/doctor/collectives.h"
#include "worker/engine/doctor/network.h"
#include "worker/engine/self_check.h"

#ifdef USE_C10D_NCCL
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAFunctions.h>
#endif

namespace baton::engine {
namespace {

constexpr char kRun[] = "doctor";

#ifdef USE_C10D_NCCL
void SurveyGpu(c10::DeviceIndex index, v1::GpuSurvey& gpu) {
  const cudaDeviceProp* properties = at::cuda::getDeviceProperties(index);
  gpu.set_compute_capability(10 * properties->major + properties->minor);
  size_t free_bytes = 0;
  size_t all_bytes = 0;
  // This opens the GPU, which fails if it is full, faulty or reserved for another process.
  cudaError_t status = cudaSetDevice(index);
  if (status == cudaSuccess) status = cudaMemGetInfo(&free_bytes, &all_bytes);
  if (status != cudaSuccess) gpu.set_error(cudaGetErrorString(status));
  gpu.set_free_bytes(static_cast<int64_t>(free_bytes));
}
#endif

v1::EngineSurvey Survey() {
  const v1::DeviceReport devices = ProbeDevices();
  v1::EngineSurvey survey;
  survey.set_version(kVersion);
  survey.set_no_gpu_reason(devices.no_gpu_reason());
#ifdef USE_C10D_NCCL
  survey.set_cuda_version(CUDART_VERSION);
  for (int i = 0; i < devices.gpus_size(); ++i) {
    v1::GpuSurvey& gpu = *survey.add_gpus();
    gpu.set_name(devices.gpus(i));
    gpu.set_memory_bytes(devices.gpu_memory_bytes(i));
    SurveyGpu(static_cast<c10::DeviceIndex>(i), gpu);
  }
#endif
  return survey;
}

Device Open(const v1::DoctorRequest& request) {
  absl::StatusOr<Device> device = Device::Open(request.job(), request.device_index());
  if (!device.ok()) throw std::runtime_error(std::string(device.status().message()));
  return *std::move(device);
}

v1::Runtime CheckKernels(const Device& device) {
  v1::Runtime runtime = device.Describe(/*ranks=*/1);
  runtime.MergeFrom(FindFaultyKernels(device, /*rank=*/0));
  return runtime;
}

}  // namespace

v1::DoctorReply Examiner::Answer(const v1::DoctorRequest& request) {
  v1::DoctorReply reply;
  switch (request.task_case()) {
    case v1::DoctorRequest::kSurvey:
      *reply.mutable_survey() = Survey();
      break;
    case v1::DoctorRequest::kKernels:
      *reply.mutable_kernels() = CheckKernels(Open(request));
      break;
    case v1::DoctorRequest::kHostGroup:
      rendezvous_ = comm::Rendezvous::Host(host_, kRun, request.host_group().ranks());
      reply.mutable_rendezvous()->set_host(host_);
      reply.mutable_rendezvous()->set_port(rendezvous_->port());
      break;
    case v1::DoctorRequest::kCollectives:
      RunCollectives(request);
      break;
    case v1::DoctorRequest::kNetwork:
      *reply.mutable_network() = MeasureNetwork(group_, Open(request).options().device(), host_);
      break;
    case v1::DoctorRequest::TASK_NOT_SET:
      throw std::runtime_error("baton-engine is older than baton, and does not know this check");
  }
  return reply;
}

void Examiner::RunCollectives(const v1::DoctorRequest& request) {
  const v1::CollectivesTask& task = request.collectives();
  const Device device = Open(request);
  if (!rendezvous_) {
    const Address first = {task.rendezvous().host(), task.rendezvous().port()};
    // Joining a rendezvous that cannot be reached would hang without saying why.
    if (const absl::Status reached = CheckReachable(first); !reached.ok()) {
      throw std::runtime_error(std::string(reached.message()));
    }
    rendezvous_ = comm::Rendezvous::Join(first.host, first.port, kRun, task.rank(), task.ranks());
  }
  // Kept until the process ends: shutting down a group that has failed could hang, and hide why.
  group_ = comm::Communicator(
      kRun, device.Connect({rendezvous_->Section("group"), task.rank(), task.ranks(), host_}));
  CheckCollectives(group_, device.options().device());
}

}  // namespace baton::engine
