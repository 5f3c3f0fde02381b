#ifndef BATON_KERNELS_CPU_PARALLEL_H_
#define BATON_KERNELS_CPU_PARALLEL_H_

#include <algorithm>
#include <cstdint>
#include <functional>

#include "base/arithmetic.h"
#include "kernels/cpu/isa.h"

namespace baton::kernels::cpu {

int ThreadCount();

// Calls `task(i)` for each i below `count` on LibTorch's threads. Each starts on its own stretch
// of them, and then helps the others.
void RunTasks(int64_t count, const std::function<void(int64_t)>& task);

// Cuts rows into chunks that are worth a task. The cut depends only on the shape, so sums taken
// chunk by chunk are the same on any number of threads.
class Chunks {
 public:
  Chunks(int64_t rows, int64_t width)
      : rows_(rows), rows_per_chunk_(CeilDivide(kElements, std::max<int64_t>(width, 1))) {}

  int64_t count() const { return CeilDivide(rows_, rows_per_chunk_); }

  // Calls `body(chunk, first_row, end_row)` in parallel, compiled for `isa`.
  template <typename Body>
  void Run(Isa isa, const Body& body) const {
    RunTasks(count(), [&](int64_t chunk) {
      const int64_t begin = chunk * rows_per_chunk_;
      const int64_t end = std::min(begin + rows_per_chunk_, rows_);
      // A local copy lets the compiler see that stores cannot change what the body captured.
      RunWith(isa, [&](auto) { Body{body}(chunk, begin, end); });
    });
  }

 private:
  static constexpr int64_t kElements = 16384;

  int64_t rows_;
  int64_t rows_per_chunk_;
};

// Calls `body(row)` in parallel, compiled for `isa`.
template <typename Body>
void ForEachRow(Isa isa, int64_t rows, int64_t width, const Body& body) {
  Chunks(rows, width).Run(isa, [body](int64_t, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_PARALLEL_H_
