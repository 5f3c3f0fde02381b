#ifndef BATON_KERNELS_CPU_SHEET_H_
#define BATON_KERNELS_CPU_SHEET_H_

#include <algorithm>
#include <cstdint>
#include <memory>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/vectors.h"

namespace baton::kernels::cpu {

// An fp32 matrix in a thread's scratch memory. It has room for whole squares of kUnit, so that
// loops over it need no remainders. It starts uninitialised.
class Sheet {
 public:
  // The floats of a cache line, and of the widest vector.
  static constexpr int kUnit = 16;

  // An odd number of cache lines keeps the rows in different cache sets.
  Sheet(int64_t rows, int64_t columns)
      : rows_(RoundUp(rows, kUnit)),
        columns_(columns),
        stride_(RoundUp(columns, kUnit) | kUnit),
        lines_(std::make_unique_for_overwrite<Line[]>(rows_ * stride_ / kUnit)) {}

  int64_t columns() const { return columns_; }
  int64_t stride() const { return stride_; }
  float* Row(int64_t row) const { return reinterpret_cast<float*>(lines_.get()) + row * stride_; }

  void Clear() const { std::fill_n(Row(0), rows_ * stride_, 0.0F); }

  // Takes `rows` rows of `from`, and makes the rest of their squares zero.
  template <typename T>
  void Read(const Matrix<T>& from, int64_t rows) const {
    for (int64_t row = 0; row < rows; ++row) {
      float* to = Row(row);
      if (columns_ % kUnit != 0) std::fill_n(to + columns_ / kUnit * kUnit, kUnit, 0.0F);
      const T* line = from.Line(row);
      InUnits([=](int64_t i) { to[i] = Load(line[i]); });
    }
    std::fill(Row(rows), Row(RoundUp(rows, kUnit)), 0.0F);
  }

  template <typename T>
  void Write(int64_t row, float factor, T* to) const {
    InUnits([=, from = Row(row)](int64_t i) { Store(to[i], from[i] * factor); });
  }

  template <int kLanes>
  Sheet Transposed() const {
    Sheet result(columns_, rows_);
    for (int64_t row = 0; row < rows_; row += kLanes) {
      for (int64_t column = 0; column < columns_; column += kLanes) {
        Vectors<kLanes>::Transpose(Row(row) + column, stride_, result.Row(column) + row,
                                   result.stride_);
      }
    }
    return result;
  }

 private:
  struct alignas(64) Line {
    float values[kUnit];
  };

  // Calls `visit` for each column.
  template <typename Visit>
  void InUnits(const Visit& visit) const {
    const int64_t columns = columns_;
    int64_t i = 0;
    for (; i + kUnit <= columns; i += kUnit) {
#pragma omp simd
      for (int lane = 0; lane < kUnit; ++lane) visit(i + lane);
    }
    for (; i < columns; ++i) visit(i);
  }

  int64_t rows_;
  int64_t columns_;
  int64_t stride_;
  std::unique_ptr<Line[]> lines_;
};

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_SHEET_H_
