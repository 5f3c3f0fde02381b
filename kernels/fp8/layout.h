#ifndef BATON_KERNELS_FP8_LAYOUT_H_
#define BATON_KERNELS_FP8_LAYOUT_H_

#include <cstdint>

#include "base/arithmetic.h"
#include "kernels/fp8/rule.h"

// Where codes and scales lie, in all the kernels.
//
// Codes are bytes, [matrices, rows, padded_depth], and their padding is zero. Inverse scales are
// fp32, [matrices, row tiles, depth tiles], or a scalar for Tiles::kWhole. If the depth is divided
// into groups, each group is padded on its own, and unused room follows the last.

namespace baton::kernels::fp8 {

// A run of this many codes is one 16-byte access, and lies within one tile and one group.
constexpr int kRun = 16;

// A depth is padded to a multiple of this.
constexpr int Alignment(Tiles tiles) { return tiles == Tiles::kWhole ? kRun : TileDepth(tiles); }

// An empty group has some padding too, as LibTorch's grouped kernel cannot sum over nothing.
constexpr int64_t PaddedGroupSize(int64_t size, Tiles tiles) {
  return size == 0 ? Alignment(tiles) : RoundUp(size, Alignment(tiles));
}

// For a side of a tile. Dividing by a constant is a shift, and a GPU has no division of integers.
constexpr int64_t DivideBySide(int64_t x, int side) {
  if (side == 1) return x;
  return side == 32 ? x / 32 : x / 128;
}

struct Layout {
  Tiles tiles;
  int64_t matrices, rows, depth, padded_depth;

  constexpr int64_t RowTiles() const {
    return DivideBySide(rows + TileRows(tiles) - 1, TileRows(tiles));
  }
  constexpr int64_t DepthTiles() const { return DivideBySide(padded_depth, TileDepth(tiles)); }

  // `position` is along the padded depth.
  constexpr int64_t CodeIndex(int64_t matrix, int64_t row, int64_t position) const {
    return (matrix * rows + row) * padded_depth + position;
  }
  constexpr int64_t ScaleIndex(int64_t matrix, int64_t row, int64_t position) const {
    if (tiles == Tiles::kWhole) return 0;
    return (matrix * RowTiles() + DivideBySide(row, TileRows(tiles))) * DepthTiles() +
           DivideBySide(position, TileDepth(tiles));
  }
};

// The part of the unpadded depth that a run holds.
struct Run {
  int64_t first;
  int64_t count;
};

constexpr Run RunOf(int64_t first, int64_t remaining) {
  return remaining <= 0 ? Run{0, 0} : Run{first, remaining < kRun ? remaining : kRun};
}

// The run at `position` of a depth that is divided into groups of these sizes.
constexpr Run FindRun(const int64_t* sizes, int64_t groups, Tiles tiles, int64_t position) {
  int64_t first = 0;
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t padded = PaddedGroupSize(sizes[group], tiles);
    if (position < padded) return RunOf(first + position, sizes[group] - position);
    position -= padded;
    first += sizes[group];
  }
  return {0, 0};
}

}  // namespace baton::kernels::fp8

#endif  // BATON_KERNELS_FP8_LAYOUT_H_
