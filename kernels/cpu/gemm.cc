#include "kernels/cpu/gemm.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "kernels/cpu/gemm_block.h"
#include "kernels/cpu/parallel.h"

namespace baton::kernels::cpu {
namespace {

// Multiply-adds that take about as long as waking another thread.
constexpr int64_t kLeastShare = 1 << 18;
constexpr int64_t kRowsWorthPacking = 192;
constexpr int kWidestTile = kTileColumns<16>;

// Cuts the results into blocks. The depth is never shared between threads, so a sum's order does
// not depend on the cut.
template <typename T>
std::vector<Block<T>> CutIntoBlocks(std::span<const Product<T>> products) {
  int64_t total = 0;
  for (const Product<T>& product : products) {
    total += product.rows * product.columns * product.depth;
  }
  // More blocks balance the threads better, but each packs its operands anew.
  const int threads = ThreadCount();
  const int64_t share =
      threads == 1 ? total : std::max(kLeastShare, CeilDivide(total, int64_t{4} * threads));

  std::vector<Block<T>> blocks;
  for (const Product<T>& product : products) {
    const int64_t work = product.rows * product.columns * product.depth;
    if (work == 0) continue;
    const int64_t parts = CeilDivide(work, share);
    // Where rows are tokens, each thread keeps to its own, if they are enough to repay packing b.
    const int64_t bands = product.a.transposed
                              ? 1
                              : std::clamp<int64_t>(product.rows / kRowsWorthPacking, 1,
                                                    std::min<int64_t>(parts, threads));
    // Only b is always packed, so further cuts are between columns. If a is too, blocks are square.
    const int64_t wanted = product.a.transposed ? std::llround(std::sqrt(share / product.depth))
                                                : CeilDivide(product.columns * bands, parts);
    const int64_t across =
        CeilDivide(product.columns, std::clamp<int64_t>(wanted, kWidestTile, kBlockColumns));
    const int64_t columns = RoundUp(CeilDivide(product.columns, across), kWidestTile);
    const int64_t down = std::max(bands, CeilDivide(parts, CeilDivide(product.columns, columns)));
    const int64_t rows = RoundUp(CeilDivide(product.rows, down), kStripRows);
    for (int64_t row = 0; row < product.rows; row += rows) {
      for (int64_t column = 0; column < product.columns; column += columns) {
        blocks.push_back({{.a = product.a.From(row, 0),
                           .b = product.b.From(0, column),
                           .out = product.out + row * product.columns + column,
                           .rows = std::min(rows, product.rows - row),
                           .columns = std::min(columns, product.columns - column),
                           .depth = product.depth},
                          product.columns});
      }
    }
  }
  return blocks;
}

Panels& ThreadPanels() {
  thread_local const auto panels = std::make_unique<Panels>();
  return *panels;
}

}  // namespace

template <typename T>
void Gemm(Isa isa, std::span<const Product<T>> products, bool accumulate) {
  for (const Product<T>& product : products) {
    if (product.depth == 0 && !accumulate) {
      std::fill_n(product.out, product.rows * product.columns, 0.0F);
    }
  }
  const std::vector<Block<T>> blocks = CutIntoBlocks(products);
  RunTasks(std::ssize(blocks), [&](int64_t i) {
    Panels& panels = ThreadPanels();
    const Block<T>* next = i + 1 < std::ssize(blocks) ? &blocks[i + 1] : nullptr;
    RunWith(isa, [&]<int kLanes>(Lanes<kLanes>) {
      BlockMultiplier<kLanes, T>(panels).Run(blocks[i], next, accumulate);
    });
  });
}

template void Gemm(Isa, std::span<const Product<float>>, bool);
template void Gemm(Isa, std::span<const Product<Bf16>>, bool);
template void Gemm(Isa, std::span<const Product<Fp16>>, bool);

}  // namespace baton::kernels::cpu
