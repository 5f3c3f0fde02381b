#ifndef BATON_WORKER_ENGINE_SELF_CHECK_H_
#define BATON_WORKER_ENGINE_SELF_CHECK_H_

#include "worker/comm/rendezvous.h"
#include "worker/engine/device.h"

namespace baton::engine {

// Has only kernel_fallbacks, and changes nothing.
v1::Runtime FindFaultyKernels(const Device& device, int rank);

// Checks the device's kernels, and falls back on the reference for those that fail.
void SelfCheck(Device& device);

// The same, but a kernel that fails on one rank is replaced on all, since replicas that rounded
// differently would drift apart. All ranks call it together.
void SelfCheck(Device& device, int rank, comm::Rendezvous& rendezvous);

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_SELF_CHECK_H_
