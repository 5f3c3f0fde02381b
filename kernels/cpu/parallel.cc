#include "kernels/cpu/parallel.h"

#include <ATen/Parallel.h>

#include <atomic>
#include <vector>

namespace baton::kernels::cpu {

int ThreadCount() { return at::get_num_threads(); }

void RunTasks(int64_t count, const std::function<void(int64_t)>& task) {
  const int64_t threads = std::min<int64_t>(ThreadCount(), count);
  if (threads <= 1) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  // A thread starts on the same share of the rows or weights in every kernel, so that they stay in
  // its own cache. Only then does it help the others.
  struct alignas(64) Share {
    std::atomic<int64_t> taken = 0;
  };
  std::vector<Share> shares(threads);
  at::parallel_for(0, threads, 1, [&](int64_t own, int64_t) {
    for (int64_t turn = 0; turn < threads; ++turn) {
      const int64_t owner = (own + turn) % threads;
      const int64_t begin = count * owner / threads;
      const int64_t size = count * (owner + 1) / threads - begin;
      std::atomic<int64_t>& taken = shares[owner].taken;
      // Several at a time keep a thread on consecutive memory, which the prefetcher needs.
      for (int64_t first = taken.load(); first < size;) {
        const int64_t end = first + std::max<int64_t>(1, (size - first) / 4);
        if (!taken.compare_exchange_weak(first, end)) continue;
        for (int64_t i = first; i < end; ++i) task(begin + i);
        first = taken.load();
      }
    }
  });
}

}  // namespace baton::kernels::cpu
