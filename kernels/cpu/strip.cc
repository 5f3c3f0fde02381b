#include "kernels/cpu/strip.h"

#include <algorithm>

#include "kernels/cpu/vectors.h"

namespace baton::kernels::cpu {
namespace {

// The tile of `columns` columns at `b` and `out`. Smaller sizes take those at a strip's edges.
template <int kLanes, int kRows, int kVectors>
void MultiplyTile(const Strip& strip, const float* b, float* out, int64_t columns,
                  Prefetchers& prefetchers) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) {
      return MultiplyTile<kLanes, kRows, kVectors - 1>(strip, b, out, columns, prefetchers);
    }
  }
  using V = Vectors<kLanes>;
  typename V::Vector sums[kRows][kVectors] = {};
  const auto a = strip.a;
  const int64_t a_step = strip.a_step;
  const int64_t b_step = strip.b_step;
  for (int64_t left = strip.depth, place = 0; left > 0; left -= kStretch<kLanes>) {
    prefetchers.a.Step();
    prefetchers.b.Step();
    prefetchers.out.Step();
    const int64_t end = place + std::min<int64_t>(left, kStretch<kLanes>) * a_step;
    do {
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[row][v] += a[row][place] * V::At(b + v * kLanes);
      }
      b += b_step;
      place += a_step;
    } while (place != end);
  }

  const int64_t rows = strip.rows;
  const bool whole = columns == kVectors * kLanes;
  const bool adds = whole && strip.accumulate;
  float edge[kRows * kVectors * kLanes];
  float* to = whole ? out : edge;
  const int64_t stride = whole ? strip.out_stride : kVectors * kLanes;
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
    if (row >= rows) break;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* place = to + row * stride + v * kLanes;
      if (adds) sums[row][v] += V::At(place);
      V::At(place) = sums[row][v];
    }
  }
  if (whole) return;
  for (int64_t row = 0; row < rows; ++row, out += strip.out_stride, to += stride) {
    if (strip.accumulate) {
      for (int64_t i = 0; i < columns; ++i) out[i] += to[i];
    } else {
      std::copy_n(to, columns, out);
    }
  }
}

template <int kLanes, int kRows>
void MultiplyTiles(const Strip& strip, Prefetchers& prefetchers) {
  constexpr int kColumns = kTileColumns<kLanes>;
  RunWith(Lanes<kLanes>(), [&](auto) {
    const float* b = strip.b;
    for (int64_t column = 0; column < strip.columns; column += kColumns, b += strip.tile_step) {
      MultiplyTile<kLanes, kRows, kColumns / kLanes>(
          strip, b, strip.out + column, std::min<int64_t>(kColumns, strip.columns - column),
          prefetchers);
    }
  });
}

}  // namespace

template <int kLanes>
void MultiplyStrip(const Strip& strip, Prefetchers& prefetchers) {
  if (strip.rows <= 2) return MultiplyTiles<kLanes, 2>(strip, prefetchers);
  if (strip.rows <= 4) return MultiplyTiles<kLanes, 4>(strip, prefetchers);
  MultiplyTiles<kLanes, kStripRows>(strip, prefetchers);
}

template void MultiplyStrip<4>(const Strip&, Prefetchers&);
template void MultiplyStrip<8>(const Strip&, Prefetchers&);
template void MultiplyStrip<16>(const Strip&, Prefetchers&);

}  // namespace baton::kernels::cpu
