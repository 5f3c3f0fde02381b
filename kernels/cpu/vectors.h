#ifndef BATON_KERNELS_CPU_VECTORS_H_
#define BATON_KERNELS_CPU_VECTORS_H_

#include <cstdint>
#include <utility>

#include "kernels/cpu/shuffle.h"
#include "kernels/element.h"

namespace baton::kernels::cpu {

// Vector registers of kLanes floats, for code that RunWith compiles.
template <int kLanes>
class Vectors {
 public:
  // A typedef, because GCC drops attributes from a dependent alias. So does `auto`, which would
  // then assume alignment.
  typedef float Vector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

  static Vector& At(float* place) { return *reinterpret_cast<Vector*>(place); }
  static const Vector& At(const float* place) { return *reinterpret_cast<const Vector*>(place); }

  // Widens and transposes a square of kLanes, by interleaving its halves log2(kLanes) times.
  template <typename T>
  static void Transpose(const T* from, int64_t from_stride, float* to, int64_t to_stride) {
    Vector rows[kLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      float row[kLanes];
      Widen(from + i * from_stride, kLanes, row);
      rows[i] = At(row);
    }
#pragma GCC unroll 4
    for (int round = 1; round < kLanes; round *= 2) {
      Vector next[kLanes];
#pragma GCC unroll 8
      for (int i = 0; i < kLanes / 2; ++i) {
        Interleave(rows[i], rows[i + kLanes / 2], next[2 * i], next[2 * i + 1],
                   std::make_integer_sequence<int, kLanes>());
      }
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) At(to + i * to_stride) = rows[i];
  }

  template <typename T>
  static void Widen(const T* from, int64_t count, float* to) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = Load(from[i]);
  }

 private:
  template <int... kIndex>
  static void Interleave(const Vector& x, const Vector& y, Vector& low, Vector& high,
                         std::integer_sequence<int, kIndex...>) {
    low = BATON_SHUFFLE(int, x, y, (kIndex / 2 + kIndex % 2 * kLanes)...);
    high = BATON_SHUFFLE(int, x, y, (kIndex / 2 + kIndex % 2 * kLanes + kLanes / 2)...);
  }
};

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_VECTORS_H_
