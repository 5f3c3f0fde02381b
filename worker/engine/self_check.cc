#include "worker/engine/self_check.h"

#include <string>

#include "absl/strings/str_join.h"

namespace baton::engine {
namespace {

void FallBack(Device& device, const v1::Runtime& findings) {
  for (const v1::KernelFallback& fallback : findings.kernel_fallbacks()) device.FallBack(fallback);
}

}  // namespace

v1::Runtime FindFaultyKernels(const Device& device, int rank) {
  v1::Runtime findings;
  for (const kernels::Mismatch& mismatch : device.CheckKernels()) {
    v1::KernelFallback& fallback = *findings.add_kernel_fallbacks();
    fallback.set_kernel(mismatch.kernel);
    fallback.set_rank(rank);
    fallback.set_reason(mismatch.reason);
  }
  return findings;
}

void SelfCheck(Device& device) { FallBack(device, FindFaultyKernels(device, /*rank=*/0)); }

void SelfCheck(Device& device, int rank, comm::Rendezvous& rendezvous) {
  // Messages that are joined parse as one, with their lists joined.
  const std::string joined =
      absl::StrJoin(rendezvous.Gather(FindFaultyKernels(device, rank).SerializeAsString()), "");
  v1::Runtime all;
  TORCH_CHECK(all.ParseFromString(rendezvous.Broadcast(joined)),
              "the ranks' checks of their kernels arrived damaged");
  FallBack(device, all);
}

}  // namespace baton::engine
