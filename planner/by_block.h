#ifndef BATON_PLANNER_BY_BLOCK_H_
#define BATON_PLANNER_BY_BLOCK_H_

#include <algorithm>
#include <vector>

#include "baton/v1/job.pb.h"
#include "parameters/declaration.h"

namespace baton::planner {

// Blocks (see parameters/declaration.h) of one kind cost the same.
struct BlockKind {
  // A module is one of multi-token prediction.
  enum class Type { kEmbedding, kLayer, kEncoderEnd, kDecoderStart, kHead, kModule };

  Type type;
  // In T5's decoder.
  bool decoder = false;
  // 0 for a dense layer.
  int experts = 0;

  bool operator==(const BlockKind&) const = default;
};

inline BlockKind KindOf(const v1::Model& model, int block) {
  using enum BlockKind::Type;
  const Blocks blocks(model);
  const bool t5 = IsT5(model);
  const bool decoder = t5 && block >= blocks.decoder_start();
  if (block == Blocks::kEmbedding) return {kEmbedding};
  if (t5 && block == blocks.encoder_end()) return {kEncoderEnd};
  if (t5 && block == blocks.decoder_start()) return {kDecoderStart, decoder};
  if (block == blocks.head()) return {kHead, decoder};
  return {block < blocks.head() ? kLayer : kModule, decoder,
          ExpertsOfLayer(model, blocks.LayerOf(block))};
}

// A value for each block of a model, computed once for each kind.
template <typename T>
class ByBlock {
 public:
  // `compute` takes a kind, and the first block of it.
  template <typename Compute>
  ByBlock(const v1::Model& model, const Compute& compute) {
    std::vector<BlockKind> kinds;
    for (int block = 0; block < Blocks(model).count(); ++block) {
      const BlockKind kind = KindOf(model, block);
      places_.push_back(std::ranges::find(kinds, kind) - kinds.begin());
      if (places_.back() < kinds.size()) continue;
      kinds.push_back(kind);
      values_.push_back(compute(kind, block));
    }
  }

  const T& operator[](size_t block) const { return values_[places_[block]]; }
  // One for each kind.
  const std::vector<T>& values() const { return values_; }

 private:
  std::vector<size_t> places_;
  std::vector<T> values_;
};

}  // namespace baton::planner

#endif  // BATON_PLANNER_BY_BLOCK_H_
