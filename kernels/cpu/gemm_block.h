#ifndef BATON_KERNELS_CPU_GEMM_BLOCK_H_
#define BATON_KERNELS_CPU_GEMM_BLOCK_H_

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/strip.h"
#include "kernels/cpu/vectors.h"

// One thread's part of a matrix product. A block of b is copied into panels that stay in the L2
// cache; a few rows of a at a time stream past it, and a tile of the result stays in registers.
// Meanwhile the next rows and the next block are fetched: an expert with few tokens would otherwise
// wait for its weights as long as it computes.

namespace baton::kernels::cpu {

inline constexpr int kBlockRows = 8 * kStripRows;
inline constexpr int kBlockColumns = 256;
inline constexpr int kMaxBlockDepth = 512;

struct alignas(64) Panels {
  // The spare cache line keeps a tile's rows in different cache sets.
  static constexpr int kRowStride = kMaxBlockDepth + 16;

  float b[kMaxBlockDepth * kBlockColumns];
  float a[kBlockRows * kRowStride];
};

// A product of at most kBlockColumns columns, whose result is part of a wider one.
template <typename T>
struct Block : Product<T> {
  int64_t out_stride;
};

template <int kLanes, typename T>
class BlockMultiplier : Vectors<kLanes> {
 public:
  explicit BlockMultiplier(Panels& panels) : panels_(panels) {}

  // `next` is the block that this thread is likely to get afterwards, or null.
  void Run(const Block<T>& block, const Block<T>* next, bool accumulate) {
    // Equal parts, since a short last one would read and write all of the result for little.
    const int64_t part = DepthOfPart(block);
    for (int64_t k = 0; k < block.depth; k += part) {
      const int depth = std::min(part, block.depth - k);
      PackB(block.b.From(k, 0), depth, block.columns);
      const int64_t steps = PrefetchSteps<kLanes>(block.rows, block.columns, depth);
      if (k + part < block.depth) {
        ahead_.b.Aim(block.b.From(k + part, 0), std::min(part, block.depth - k - part),
                     block.columns, steps);
      } else if (next != nullptr) {
        ahead_.b.Aim(next->b, DepthOfPart(*next), next->columns, steps);
      }
      StreamRows(block, k, depth, accumulate || k > 0);
    }
  }

 private:
  using typename Vectors<kLanes>::Vector;
  using Vectors<kLanes>::At;
  using Vectors<kLanes>::Transpose;
  using Vectors<kLanes>::Widen;

  static constexpr int kColumns = kTileColumns<kLanes>;
  // Processors with AVX-512 have the larger L2 cache.
  static constexpr int kDepth = kLanes == 16 ? kMaxBlockDepth : kMaxBlockDepth / 2;

  static int64_t DepthOfPart(const Block<T>& block) {
    return std::min(block.depth,
                    RoundUp(CeilDivide(block.depth, CeilDivide(block.depth, kDepth)), kLanes));
  }

  // Panel p holds columns from p * kColumns, as [depth, kColumns].
  float* PanelAt(unsigned column, int depth) {
    return panels_.b + column / kColumns * kColumns * depth + column % kColumns;
  }

  void PackB(const Matrix<T>& b, int depth, int columns) {
    const int whole_columns = columns / kLanes * kLanes;
    const int whole_depth = b.transposed ? depth / kLanes * kLanes : depth;
    if (b.transposed) {
      for (int column = 0; column < whole_columns; column += kLanes) {
        for (int k = 0; k < whole_depth; k += kLanes) {
          Transpose(b.Line(column) + k, b.stride, PanelAt(column, depth) + k * kColumns, kColumns);
        }
      }
    } else {
      for (int k = 0; k < depth; ++k) {
        const T* line = b.Line(k);
        for (int column = 0; column < whole_columns; column += kLanes) {
          Widen(line + column, kLanes, PanelAt(column, depth) + k * kColumns);
        }
      }
    }
    for (int column = 0; column < columns; column += kLanes) {
      const int count = std::min(kLanes, columns - column);
      for (int k = column < whole_columns ? whole_depth : 0; k < depth; ++k) {
        float* to = PanelAt(column, depth) + k * kColumns;
        At(to) = Vector{};
        for (int i = 0; i < count; ++i) {
          to[i] = Load(b.transposed ? b.Line(column + i)[k] : b.Line(k)[column + i]);
        }
      }
    }
  }

  // Keeps a's orientation, since a tile reads it one number at a time.
  void PackTransposedA(const Matrix<T>& a, int rows, int depth) {
    for (int k = 0; k < depth; ++k) {
      float* to = panels_.a + k * kBlockRows;
      if (rows == kBlockRows) {
        Widen(a.Line(k), kBlockRows, to);
      } else {
        Widen(a.Line(k), rows, to);
      }
    }
  }

  // Floats are read where they lie.
  const float* RowOfA(const Matrix<T>& a, int row, int depth) {
    if constexpr (std::is_same_v<T, float>) {
      return a.Line(row);
    } else {
      float* to = panels_.a + row * Panels::kRowStride;
      Widen(a.Line(row), depth, to);
      return to;
    }
  }

  void StreamRows(const Block<T>& block, int64_t k, int depth, bool accumulate) {
    const bool transposed = block.a.transposed;
    // The rows of a that are made ready together.
    const int band = transposed ? kBlockRows : kStripRows;
    const auto rows_from = [&](int64_t row, int64_t most) {
      return static_cast<int>(std::clamp<int64_t>(block.rows - row, 0, most));
    };
    const int64_t steps = PrefetchSteps<kLanes>(kStripRows, block.columns, depth);
    Strip strip{.a = {},
                .a_step = transposed ? kBlockRows : 1,
                .b = panels_.b,
                .b_step = kColumns,
                .tile_step = int64_t{kColumns} * depth,
                .out = block.out,
                .out_stride = block.out_stride,
                .rows = 0,
                .columns = block.columns,
                .depth = depth,
                .accumulate = accumulate};
    for (int64_t first = 0; first < block.rows; first += band) {
      const Matrix<T> a = block.a.From(first, k);
      if (transposed) PackTransposedA(a, rows_from(first, band), depth);
      if (const int ahead = rows_from(first + band, band); ahead > 0) {
        ahead_.a.Aim(a.From(band, 0), ahead, depth, steps * (band / kStripRows));
      }
      for (int row = 0; row < rows_from(first, band); row += kStripRows) {
        strip.out = block.out + (first + row) * block.out_stride;
        strip.rows = rows_from(first + row, kStripRows);
        if (const int ahead = rows_from(first + row + kStripRows, kStripRows); ahead > 0) {
          ahead_.out.Aim(Matrix<float>{strip.out, block.out_stride}.From(kStripRows, 0), ahead,
                         block.columns, steps);
        }
        for (int i = 0; i < kStripRows; ++i) {
          if (i >= strip.rows) {
            strip.a[i] = strip.a[0];
          } else {
            strip.a[i] = transposed ? panels_.a + row + i : RowOfA(a, i, depth);
          }
        }
        MultiplyStrip<kLanes>(strip, ahead_);
      }
    }
  }

  Panels& panels_;
  Prefetchers ahead_;
};

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_GEMM_BLOCK_H_
