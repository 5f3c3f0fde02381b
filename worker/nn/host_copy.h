#ifndef BATON_WORKER_NN_HOST_COPY_H_
#define BATON_WORKER_NN_HOST_COPY_H_

#include <ATen/core/Tensor.h>

namespace baton::nn {

// Copies a host tensor to `device` without waiting for it. On the CPU it may return `host` itself.
inline at::Tensor ToDevice(const at::Tensor& host, at::Device device) {
  if (device.is_cpu()) return host.contiguous();
  return host.contiguous().pin_memory().to(device, /*non_blocking=*/true);
}

}  // namespace baton::nn

#endif  // BATON_WORKER_NN_HOST_COPY_H_
