#ifndef BATON_KERNELS_CUDA_LAUNCH_CUH_
#define BATON_KERNELS_CUDA_LAUNCH_CUH_

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <type_traits>

#include "base/arithmetic.h"
#include "kernels/cuda/queue.h"

// A failed BATON_DEVICE_CHECK stops the kernel, and becomes an error on the host.

#ifdef __CUDACC__
#define BATON_DEVICE_CHECK(condition) assert(condition)
#else
#include "kernels/cuda/emulation/intrinsics.h"
#define BATON_DEVICE_CHECK(condition) \
  ((condition) ? void() : ::baton::kernels::cuda::emulation::Fail("failed check: " #condition))
#endif

namespace baton::kernels::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;
inline constexpr int kBlockSize = 256;

// The blocks for a kernel that strides over `count` items, and whose result does not depend on its
// grid. The emulation's limit is low so that tests take the strides.
inline int64_t BlocksFor(int64_t count, int64_t per_block = kBlockSize) {
#ifdef __CUDACC__
  constexpr int64_t kLimit = 1 << 20;
#else
  constexpr int64_t kLimit = 7;
#endif
  return std::min(CeilDivide(count, per_block), kLimit);
}

// Throws unless CUDA takes a one-dimensional grid of this shape, in whole warps.
void CheckGrid(int64_t blocks, int threads);

// Throws if the launch that this thread just made was refused. It does not wait for the kernel.
void CheckLaunch();

// An empty grid launches nothing.
template <typename... Parameters>
void Launch(void (*kernel)(Parameters...), int64_t blocks, int threads,
            [[maybe_unused]] const Queue& queue, std::type_identity_t<Parameters>... arguments) {
  if (blocks == 0) return;
  CheckGrid(blocks, threads);
#ifdef __CUDACC__
  const auto stream = static_cast<cudaStream_t>(queue.stream());
  kernel<<<static_cast<unsigned>(blocks), threads, 0, stream>>>(arguments...);
#else
  emulation::RunGrid(blocks, threads, [&] { kernel(arguments...); });
#endif
  CheckLaunch();
}

}  // namespace baton::kernels::cuda

#endif  // BATON_KERNELS_CUDA_LAUNCH_CUH_
