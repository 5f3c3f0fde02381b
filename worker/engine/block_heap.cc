#include "worker/engine/block_heap.h"

#include <sys/mman.h>

#include <bit>
#include <iterator>

#include "base/arithmetic.h"

namespace baton::engine {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

}  // namespace

void* BlockHeap::Allocate(size_t bytes) {
  absl::MutexLock lock(mutex_);
  const auto best = [&] { return by_size_.lower_bound({bytes, 0}); };
  if (best() == by_size_.end()) {
    const auto after = gaps_.lower_bound(end_);
    const auto last = after == gaps_.begin() ? gaps_.end() : std::prev(after);
    const bool at_end = last != gaps_.end() && last->first + last->second == end_;
    if (!Grow(bytes - (at_end ? last->second : 0))) return nullptr;
  }
  // The new memory was placed elsewhere.
  if (best() == by_size_.end() && !Grow(bytes)) return nullptr;
  const auto [size, begin] = *best();
  RemoveGap(gaps_.find(begin));
  if (size > bytes) AddGap(begin + bytes, size - bytes);
  return std::bit_cast<void*>(begin);
}

void BlockHeap::Free(void* block, size_t bytes) {
  absl::MutexLock lock(mutex_);
  AddGap(std::bit_cast<uintptr_t>(block), bytes);
}

size_t BlockHeap::mapped_bytes() const {
  absl::MutexLock lock(mutex_);
  return mapped_bytes_;
}

bool BlockHeap::Grow(size_t bytes) {
  bytes = RoundUp(static_cast<int64_t>(bytes), kHugePage);
  void* memory = mmap(std::bit_cast<void*>(end_), bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return false;
  // Without huge pages it is only slower.
  madvise(memory, bytes, MADV_HUGEPAGE);
  AddGap(std::bit_cast<uintptr_t>(memory), bytes);
  end_ = std::bit_cast<uintptr_t>(memory) + bytes;
  mapped_bytes_ += bytes;
  return true;
}

void BlockHeap::AddGap(uintptr_t begin, size_t bytes) {
  auto next = gaps_.lower_bound(begin);
  if (next != gaps_.end() && next->first == begin + bytes) {
    bytes += next->second;
    next = RemoveGap(next);
  }
  if (next != gaps_.begin()) {
    if (const auto before = std::prev(next); before->first + before->second == begin) {
      begin = before->first;
      bytes += before->second;
      RemoveGap(before);
    }
  }
  gaps_.emplace_hint(next, begin, bytes);
  by_size_.emplace(bytes, begin);
}

BlockHeap::Gaps::iterator BlockHeap::RemoveGap(Gaps::iterator gap) {
  by_size_.erase({gap->second, gap->first});
  return gaps_.erase(gap);
}

}  // namespace baton::engine
