#include "worker/engine/host_memory.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <malloc.h>
#include <mimalloc.h>

#include <atomic>
#include <climits>

#include "base/arithmetic.h"
#include "worker/engine/block_heap.h"

namespace baton::engine {
namespace {

std::atomic<int64_t> bytes_in_use = 0;
std::atomic<int64_t> peak_bytes = 0;

// A block's size is kept before it, in a header that preserves the alignment.
constexpr size_t kHeader = c10::gAlignment;

// Smaller blocks come from mimalloc, which takes no lock for them.
constexpr size_t kLargeBlock = 32 << 10;

BlockHeap& LargeBlocks() {
  static auto* const heap = new BlockHeap;
  return *heap;
}

size_t BlockBytes(size_t bytes) { return kHeader + RoundUp(static_cast<int64_t>(bytes), kHeader); }

void Free(void* memory) {
  if (memory == nullptr) return;
  void* block = static_cast<char*>(memory) - kHeader;
  const size_t bytes = *static_cast<int64_t*>(block);
  bytes_in_use -= bytes;
  if (bytes < kLargeBlock) return mi_free(block);
  LargeBlocks().Free(block, BlockBytes(bytes));
}

// glibc's heap fragments under aligned blocks whose sizes change with the routing.
class TensorAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* block = bytes < kLargeBlock ? mi_malloc_aligned(BlockBytes(bytes), c10::gAlignment)
                                      : LargeBlocks().Allocate(BlockBytes(bytes));
    TORCH_CHECK_WITH(OutOfMemoryError, block != nullptr, "out of memory: cannot allocate ", bytes,
                     " bytes on the host");
    const int64_t in_use = bytes_in_use += *static_cast<int64_t*>(block) = bytes;
    for (int64_t peak = peak_bytes;
         peak < in_use && !peak_bytes.compare_exchange_weak(peak, in_use);) {
    }
    void* memory = static_cast<char*>(block) + kHeader;
    return {memory, memory, Free, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return Free; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

int64_t PeakHostTensorBytes() { return peak_bytes; }

void ResetPeakHostTensorBytes() { peak_bytes = bytes_in_use.load(); }

void KeepFreedMemory() {
  mi_option_set(mi_option_purge_delay, -1);
  static auto* const allocator = new TensorAllocator;
  c10::SetCPUAllocator(allocator, /*priority=*/1);
  // Gloo and MKL take their scratch space from malloc. The first value is glibc's largest.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
}

}  // namespace baton::engine
