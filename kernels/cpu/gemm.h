#ifndef BATON_KERNELS_CPU_GEMM_H_
#define BATON_KERNELS_CPU_GEMM_H_

#include <cstdint>
#include <span>

#include "kernels/cpu/isa.h"

namespace baton::kernels::cpu {

// Contiguous lines, which are its rows, or its columns if it is `transposed`.
template <typename T>
struct Matrix {
  const T* data;
  int64_t stride;
  bool transposed = false;
  // If given, line i is line index[i] of `data`. A transposed second operand has none.
  const int64_t* index = nullptr;

  const T* Line(int64_t i) const { return data + (index == nullptr ? i : index[i]) * stride; }

  Matrix From(int64_t row, int64_t column) const {
    const int64_t line = transposed ? column : row;
    const T* first = data + (transposed ? row : column);
    if (index == nullptr) return {first + line * stride, stride, transposed};
    return {first, stride, transposed, index + line};
  }
};

// out[rows, columns] = a[rows, depth] x b[depth, columns], with `out` contiguous.
template <typename T>
struct Product {
  Matrix<T> a, b;
  float* out;
  int64_t rows, columns, depth;
};

// Computes all the products in one parallel region, in fp32. T is float, Bf16 or Fp16.
//
// A BLAS would thread each expert's small product on its own, could not add bf16 products to an
// fp32 gradient, and in MKL's case leaves AVX-512 unused on AMD processors.
template <typename T>
void Gemm(Isa isa, std::span<const Product<T>> products, bool accumulate);

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_GEMM_H_
