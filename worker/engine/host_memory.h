#ifndef BATON_WORKER_ENGINE_HOST_MEMORY_H_
#define BATON_WORKER_ENGINE_HOST_MEMORY_H_

#include <cstdint>

namespace baton::engine {

// Makes the process keep the memory that it frees. By default each large tensor is mapped anew,
// and the kernel then faults in and clears every page of it. Call it before any tensor exists.
void KeepFreedMemory();

// These count the tensors made after that call.
int64_t PeakHostTensorBytes();
void ResetPeakHostTensorBytes();

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_HOST_MEMORY_H_
