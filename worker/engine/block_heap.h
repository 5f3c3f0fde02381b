#ifndef BATON_WORKER_ENGINE_BLOCK_HEAP_H_
#define BATON_WORKER_ENGINE_BLOCK_HEAP_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace baton::engine {

// Large blocks of host memory, which it never gives back to the operating system. It takes the
// smallest gap that fits, and joins neighbouring gaps. General allocators round sizes up to classes
// or chunks, and so hold more. Thread-safe.
class BlockHeap {
 public:
  // Returns null if the operating system has no more. Blocks are aligned to any power of two, up to
  // a page, that divides all their sizes.
  void* Allocate(size_t bytes);
  void Free(void* block, size_t bytes);

  // All that it has taken from the operating system.
  size_t mapped_bytes() const;

 private:
  using Gaps = std::map<uintptr_t, size_t>;

  bool Grow(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddGap(uintptr_t begin, size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Gaps::iterator RemoveGap(Gaps::iterator gap) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable absl::Mutex mutex_;
  Gaps gaps_ ABSL_GUARDED_BY(mutex_);
  std::set<std::pair<size_t, uintptr_t>> by_size_ ABSL_GUARDED_BY(mutex_);
  // Where it asks to grow. The start is far from where Linux and mimalloc place anything, so that
  // it gets one unbroken range without reserving it.
  uintptr_t end_ ABSL_GUARDED_BY(mutex_) = uintptr_t{3} << 44;
  size_t mapped_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_BLOCK_HEAP_H_
