#ifndef BATON_KERNELS_CPU_PREFETCHER_H_
#define BATON_KERNELS_CPU_PREFETCHER_H_

#include <cstdint>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"

namespace baton::kernels::cpu {

// Brings a block of a matrix into the L2 cache a few cache lines at a time, between stretches of
// arithmetic. Asking for all at once would stall, and the hardware does not look this far ahead.
class Prefetcher {
 public:
  // Spreads the first `rows` x `columns` of `matrix` over `steps` calls of Step.
  template <typename T>
  void Aim(const Matrix<T>& matrix, int64_t rows, int64_t columns, int64_t steps) {
    block_ = {reinterpret_cast<const char*>(matrix.data), matrix.stride * int64_t{sizeof(T)},
              matrix.transposed, matrix.index};
    lines_ = matrix.transposed ? columns : rows;
    bytes_ = (matrix.transposed ? rows : columns) * int64_t{sizeof(T)};
    pace_ = CeilDivide(lines_ * CeilDivide(bytes_, kCacheLine), steps);
    line_ = 0;
    next_ = end_ = nullptr;
  }

  void Step() {
    for (int64_t left = pace_; left > 0; --left, next_ += kCacheLine) {
      if (next_ >= end_) {
        if (line_ == lines_) {
          pace_ = 0;
          return;
        }
        next_ = block_.Line(line_++);
        end_ = next_ + bytes_;
      }
      __builtin_prefetch(next_, /*rw=*/0, /*locality=*/2);
    }
  }

 private:
  static constexpr int64_t kCacheLine = 64;

  Matrix<char> block_ = {};
  int64_t lines_ = 0;
  int64_t bytes_ = 0;
  int64_t pace_ = 0;
  int64_t line_ = 0;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
};

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_PREFETCHER_H_
