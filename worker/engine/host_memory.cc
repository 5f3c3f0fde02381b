#include "worker/engine/host_memory.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <malloc.h>
#include <mimalloc.h>

#include <climits>

namespace baton::engine {
namespace {

// glibc's heap fragments under aligned blocks whose sizes change with the routing.
class TensorAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* memory = bytes == 0 ? nullptr : mi_malloc_aligned(bytes, c10::gAlignment);
    TORCH_CHECK_WITH(OutOfMemoryError, memory != nullptr || bytes == 0,
                     "out of memory: cannot allocate ", bytes, " bytes on the host");
    return {memory, memory, raw_deleter(), c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return mi_free; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

void KeepFreedMemory() {
  mi_option_set(mi_option_purge_delay, -1);
  static auto* const allocator = new TensorAllocator;
  c10::SetCPUAllocator(allocator, /*priority=*/1);
  // Gloo and MKL take their scratch space from malloc. The first value is glibc's largest.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
}

}  // namespace baton::engine
