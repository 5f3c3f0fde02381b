#include "kernels/cpu/parallel.h"

#include <ATen/Parallel.h>

#include <atomic>

namespace baton::kernels::cpu {

int ThreadCount() { return at::get_num_threads(); }

void RunTasks(int64_t count, const std::function<void(int64_t)>& task) {
  // Taking several at a time keeps a thread on consecutive memory, which the prefetcher needs.
  const int64_t threads = std::min<int64_t>(ThreadCount(), count);
  if (threads == 0) return;
  std::atomic<int64_t> next = 0;
  at::parallel_for(0, threads, 1, [&](int64_t, int64_t) {
    for (int64_t begin = next.load(); begin < count;) {
      const int64_t end = begin + std::max<int64_t>(1, (count - begin) / (4 * threads));
      if (!next.compare_exchange_weak(begin, end)) continue;
      for (int64_t i = begin; i < end; ++i) task(i);
      begin = next.load();
    }
  });
}

}  // namespace baton::kernels::cpu
