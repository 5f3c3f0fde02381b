#ifndef BATON_KERNELS_FP8_CPU_BLOCK_H_
#define BATON_KERNELS_FP8_CPU_BLOCK_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/shuffle.h"
#include "kernels/fp8/arithmetic.h"
#include "kernels/fp8/layout.h"

// The loops of one task of the CPU's conversions, which are compiled for each instruction set.

namespace baton::kernels::fp8 {

// A task is a square of this side, which holds whole tiles and stays in the cache.
constexpr int kSide = 128;

struct Block {
  int64_t matrix, row, position;
  int64_t rows, positions;
};

inline int32_t Amax(const float* x, int64_t count) {
  int32_t amax = 0;
#pragma omp simd reduction(max : amax)
  for (int64_t i = 0; i < count; ++i) amax = Larger(amax, MagnitudeBits(x[i]));
  return amax;
}

template <Format kFormat>
void EncodeLine(const float* x, const float* scales, int64_t count, uint8_t* codes) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) codes[i] = EncodeScaled<kFormat>(x[i], scales[i]);
}

template <Format kFormat>
void DecodeLine(const uint8_t* codes, const float* inverse_scales, int64_t count, float* x) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) x[i] = Decode<kFormat>(codes[i]) * inverse_scales[i];
}

// Transposes 16 by 16 bytes, of which only `rows` rows are read, and `columns` are written as rows.
inline void TransposeBytes(const uint8_t* from, int64_t from_stride, int64_t rows, uint8_t* to,
                           int64_t to_stride, int64_t columns) {
  using Bytes = uint8_t __attribute__((vector_size(kRun)));
  std::array<Bytes, kRun> lines;
  for (int i = 0; i < kRun; ++i) {
    lines[i] = Bytes{};
    if (i < rows) std::memcpy(&lines[i], from + i * from_stride, kRun);
  }
  // Each round turns the eight bits of a byte's index by one.
  for (int round = 0; round < 4; ++round) {
    const std::array<Bytes, kRun> old = lines;
    for (int i = 0; i < kRun / 2; ++i) {
      lines[2 * i] = BATON_SHUFFLE(uint8_t, old[i], old[i + 8], 0, 16, 1, 17, 2, 18, 3, 19, 4, 20,
                                   5, 21, 6, 22, 7, 23);
      lines[2 * i + 1] = BATON_SHUFFLE(uint8_t, old[i], old[i + 8], 8, 24, 9, 25, 10, 26, 11, 27,
                                       12, 28, 13, 29, 14, 30, 15, 31);
    }
  }
  for (int i = 0; i < kRun; ++i) {
    if (i < columns) std::memcpy(to + i * to_stride, &lines[i], kRun);
  }
}

// Converts blocks in either direction. Its loops run along whichever dimension is contiguous in the
// values, so that only bytes are transposed.
template <Format kFormat>
struct Converter {
  Layout layout;
  const Run* runs;
  float* values;
  uint8_t* codes;
  float* inverse_scales;
  float whole_scale = 1;

  // Where the depth is contiguous.
  float* Row(const Block& block, int64_t row) const {
    return values + (block.matrix * layout.rows + block.row + row) * layout.depth + block.position;
  }
  // Where the rows are.
  float* Column(const Block& block, int64_t depth) const {
    return values + (block.matrix * layout.depth + depth) * layout.rows + block.row;
  }
  uint8_t* Codes(const Block& block, int64_t row, int64_t position) const {
    return codes + layout.CodeIndex(block.matrix, block.row + row, block.position + position);
  }
  float* InverseScale(const Block& block, int64_t row, int64_t position) const {
    return inverse_scales +
           layout.ScaleIndex(block.matrix, block.row + row, block.position + position);
  }
  const Run& RunAt(const Block& block, int64_t position) const {
    return runs[(block.position + position) / kRun];
  }

  void EncodeRows(const Block& block) const {
    const int64_t count = std::min(block.positions, layout.depth - block.position);
    const int64_t tile_rows = TileRows(layout.tiles);
    const int64_t tile_depth = TileDepth(layout.tiles);
    float scales[kSide];
    std::fill_n(scales, kSide, whole_scale);
    for (int64_t top = 0; top < block.rows; top += tile_rows) {
      const int64_t bottom = std::min(top + tile_rows, block.rows);
      for (int64_t left = 0; layout.tiles != Tiles::kWhole && left < count; left += tile_depth) {
        int32_t amax = 0;
        for (int64_t row = top; row < bottom; ++row) {
          amax = Larger(amax, Amax(Row(block, row) + left, std::min(tile_depth, count - left)));
        }
        const float scale = TileScale<kFormat>(amax);
        std::fill_n(scales + left, tile_depth, scale);
        *InverseScale(block, top, left) = InvertPowerOfTwo(scale);
      }
      for (int64_t row = top; row < bottom; ++row) {
        EncodeLine<kFormat>(Row(block, row), scales, count, Codes(block, row, 0));
        std::fill_n(Codes(block, row, count), block.positions - count, 0);
      }
    }
  }

  // Sets `scales` for each row of the tiles that start at `left`.
  void ScaleColumns(const Block& block, int64_t left, float* scales) const {
    int32_t amax[kSide] = {};
    for (int64_t position = left; position < left + TileDepth(layout.tiles); position += kRun) {
      const Run run = RunAt(block, position);
      for (int64_t i = 0; i < run.count; ++i) {
        const float* column = Column(block, run.first + i);
#pragma omp simd
        for (int64_t row = 0; row < block.rows; ++row) {
          amax[row] = Larger(amax[row], MagnitudeBits(column[row]));
        }
      }
    }
    const int64_t tile_rows = TileRows(layout.tiles);
    for (int64_t top = 0; tile_rows > 1 && top < block.rows; top += tile_rows) {
      std::fill_n(amax + top, tile_rows, *std::max_element(amax + top, amax + top + tile_rows));
    }
    for (int row = 0; row < kSide; ++row) scales[row] = TileScale<kFormat>(amax[row]);
    float* inverse = InverseScale(block, 0, left);
    const int64_t stride = layout.DepthTiles();
    for (int64_t top = 0, tile = 0; top < block.rows; top += tile_rows, ++tile) {
      inverse[tile * stride] = InvertPowerOfTwo(scales[top]);
    }
  }

  void EncodeColumns(const Block& block) const {
    float scales[kSide];
    std::fill_n(scales, kSide, whole_scale);
    uint8_t lines[kRun * kSide] = {};
    for (int64_t position = 0; position < block.positions; position += kRun) {
      if (layout.tiles != Tiles::kWhole && position % TileDepth(layout.tiles) == 0) {
        ScaleColumns(block, position, scales);
      }
      const Run run = RunAt(block, position);
      for (int64_t i = 0; i < run.count; ++i) {
        EncodeLine<kFormat>(Column(block, run.first + i), scales, block.rows, lines + i * kSide);
      }
      for (int64_t row = 0; row < block.rows; row += kRun) {
        TransposeBytes(lines + row, kSide, run.count, Codes(block, row, position),
                       layout.padded_depth, block.rows - row);
      }
    }
  }

  void DecodeRows(const Block& block) const {
    const int64_t count = std::min(block.positions, layout.depth - block.position);
    const int64_t tile_rows = TileRows(layout.tiles);
    const int64_t tile_depth = TileDepth(layout.tiles);
    float inverses[kSide];
    for (int64_t top = 0; top < block.rows; top += tile_rows) {
      const float* inverse = InverseScale(block, top, 0);
      for (int64_t left = 0; left < count; left += tile_depth) {
        std::fill_n(inverses + left, tile_depth, *inverse++);
      }
      for (int64_t row = top; row < std::min(top + tile_rows, block.rows); ++row) {
        DecodeLine<kFormat>(Codes(block, row, 0), inverses, count, Row(block, row));
      }
    }
  }

  void DecodeColumns(const Block& block) const {
    const int64_t tile_rows = TileRows(layout.tiles);
    const int64_t stride = layout.DepthTiles();
    float inverses[kSide];
    uint8_t lines[kRun * kSide];
    for (int64_t position = 0; position < block.positions; position += kRun) {
      const Run run = RunAt(block, position);
      if (position % TileDepth(layout.tiles) == 0) {
        const float* inverse = InverseScale(block, 0, position);
        for (int64_t top = 0, tile = 0; top < block.rows; top += tile_rows, ++tile) {
          inverses[top] = inverse[tile * stride];
          if (tile_rows > 1) std::fill_n(inverses + top + 1, tile_rows - 1, inverses[top]);
        }
      }
      for (int64_t row = 0; run.count > 0 && row < block.rows; row += kRun) {
        TransposeBytes(Codes(block, row, position), layout.padded_depth, block.rows - row,
                       lines + row, kSide, run.count);
      }
      for (int64_t i = 0; i < run.count; ++i) {
        DecodeLine<kFormat>(lines + i * kSide, inverses, block.rows, Column(block, run.first + i));
      }
    }
  }
};

}  // namespace baton::kernels::fp8

#endif  // BATON_KERNELS_FP8_CPU_BLOCK_H_
