#ifndef BATON_KERNELS_CPU_STRIP_H_
#define BATON_KERNELS_CPU_STRIP_H_

#include <array>
#include <cstdint>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/prefetcher.h"

namespace baton::kernels::cpu {

inline constexpr int kStripRows = 6;

// A strip is cut into tiles that stay in registers, of which AVX-512 has 32 and the others 16.
template <int kLanes>
inline constexpr int kTileColumns = (kLanes == 16 ? 4 : 2) * kLanes;

// The depth that a tile covers between two steps of the prefetchers.
template <int kLanes>
inline constexpr int kStretch = kLanes == 16 ? 32 : 128;

// The innermost part of every matrix product: up to kStripRows rows of out = a x b, in fp32.
struct Strip {
  // Element (row, k) is a[row][k * a_step]. All are read, even those beyond `rows`.
  std::array<const float*, kStripRows> a;
  int64_t a_step;
  // Row k of tile t starts at b + k * b_step + t * tile_step, and is read in whole vectors.
  const float* b;
  int64_t b_step;
  int64_t tile_step;
  float* out;
  int64_t out_stride;
  int64_t rows, columns, depth;
  bool accumulate;
};

struct Prefetchers {
  Prefetcher a, b, out;
};

// How many steps each prefetcher takes during the strips of a product.
template <int kLanes>
int64_t PrefetchSteps(int64_t rows, int64_t columns, int64_t depth) {
  return CeilDivide(rows, kStripRows) * CeilDivide(columns, kTileColumns<kLanes>) *
         CeilDivide(depth, kStretch<kLanes>);
}

// Compiled once for each instruction set, whatever the operands' types were.
template <int kLanes>
void MultiplyStrip(const Strip& strip, Prefetchers& prefetchers);

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_STRIP_H_
