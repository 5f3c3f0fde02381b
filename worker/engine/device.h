#ifndef BATON_WORKER_ENGINE_DEVICE_H_
#define BATON_WORKER_ENGINE_DEVICE_H_

#include <c10/core/TensorOptions.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "baton/v1/engine.pb.h"
#include "kernels/kernels.h"
#include "worker/comm/backends.h"

namespace baton::engine {

v1::DeviceReport ProbeDevices();

// The one place that chooses between the CPU and a GPU: it gives the tensors' options, the kernels
// and the backend.
class Device {
 public:
  // Also makes it the process's current device. `job` has its device and dtype decided.
  static absl::StatusOr<Device> Open(const v1::JobSpec& job, int index);

  // The device, and the dtype of activations.
  const at::TensorOptions& options() const { return options_; }
  const kernels::Kernels& kernels() const { return *kernels_; }

  std::shared_ptr<c10d::Backend> Connect(const comm::Membership& membership) const;

  // The most bytes that tensors have taken on the device since the reset. On the CPU it is zero
  // without KeepFreedMemory.
  int64_t PeakBytes() const;
  void ResetPeakBytes() const;

  v1::Runtime Describe(int ranks) const;

 private:
  Device(at::TensorOptions options, std::unique_ptr<kernels::Kernels> kernels, std::string name);

  at::TensorOptions options_;
  std::unique_ptr<kernels::Kernels> kernels_;
  std::string name_;
};

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_DEVICE_H_
