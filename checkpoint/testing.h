#ifndef BATON_CHECKPOINT_TESTING_H_
#define BATON_CHECKPOINT_TESTING_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "base/testing.h"
#include "checkpoint/reader.h"
#include "checkpoint/writer.h"
#include "parameters/declaration.h"

namespace baton::checkpoint {

inline constexpr v1::TensorKind kAllKinds[] = {v1::TENSOR_KIND_WEIGHT, v1::TENSOR_KIND_EXP_AVG,
                                               v1::TENSOR_KIND_EXP_AVG_SQ};

inline v1::Model TinyModel() {
  return testing::ParseProto<v1::Model>(R"pb(
    num_layers: 1
    hidden_size: 3
    num_attention_heads: 4
    num_kv_heads: 2
    head_dim: 2
    qk_norm: true
    vocab_size: 5
    init_std: 0.02
    moe { num_experts: 4 top_k: 2 expert_hidden_size: 5 }
  )pb");
}

inline ParameterDeclaration Parameter(std::string_view name) {
  const auto parameters = DeclareParameters(TinyModel());
  return *std::ranges::find(parameters, name, &ParameterDeclaration::name);
}

// The row-major global index of each element of `box`, worked out without box.h's help.
inline std::vector<int64_t> GlobalIndices(const std::vector<int64_t>& shape, const Box& box) {
  std::vector<int64_t> indices = {0};
  for (size_t d = 0; d < shape.size(); ++d) {
    std::vector<int64_t> longer;
    for (const int64_t index : indices) {
      for (int64_t i = 0; i < box.shape[d]; ++i) {
        longer.push_back(index * shape[d] + box.offsets[d] + i);
      }
    }
    indices = longer;
  }
  return indices;
}

// Different for every element, kind and step.
inline std::vector<float> Values(const ParameterDeclaration& parameter, v1::TensorKind kind,
                                 const Box& box, int64_t step) {
  std::vector<float> values;
  for (const int64_t index : GlobalIndices(parameter.shape, box)) {
    const int64_t tensor = (step * 4 + kind) * 16 + static_cast<int>(parameter.role);
    values.push_back(static_cast<float>(tensor * 1000 + index));
  }
  return values;
}

// Experts cut among `expert_ranks`, and each holder's box cut into flat ranges as ZeRO-1 does.
struct Layout {
  int ranks = 1;
  int expert_ranks = 1;

  std::vector<Box> BoxesOf(const ParameterDeclaration& parameter, int rank) const {
    Box box = Box::Whole(parameter.shape);
    int holders = ranks;
    if (const int d = parameter.expert_dimension; d != kNotSharded) {
      box.shape[d] /= expert_ranks;
      box.offsets[d] = rank % expert_ranks * box.shape[d];
      holders /= expert_ranks;
      rank /= expert_ranks;
    }
    return SplitFlatRange(box, box.elements() * rank / holders,
                          box.elements() * (rank + 1) / holders);
  }
};

inline absl::StatusOr<std::vector<v1::RankShards>> WriteRanks(
    const CheckpointId& id, Layout layout, FileSystem& files = LocalFileSystem(),
    int64_t max_piece_elements = kMaxPieceElements) {
  std::vector<v1::RankShards> shards;
  for (int rank = 0; rank < layout.ranks; ++rank) {
    std::vector<std::vector<float>> values;
    std::vector<TensorSlice> slices;
    for (const auto& parameter : DeclareParameters(TinyModel())) {
      for (const Box& box : layout.BoxesOf(parameter, rank)) {
        for (const v1::TensorKind kind : kAllKinds) {
          values.push_back(Values(parameter, kind, box, id.step));
          slices.push_back({parameter.name, kind, parameter.shape, box, values.back().data()});
        }
      }
    }
    ASSIGN_OR_RETURN(shards.emplace_back(),
                     WriteShards(id, rank, slices, files, max_piece_elements));
  }
  return shards;
}

inline v1::CheckpointManifest TinyManifest(int64_t step) {
  v1::CheckpointManifest manifest;
  manifest.set_optimizer_steps(step - 1);
  manifest.set_samples_consumed(12 * step);
  *manifest.mutable_job()->mutable_model() = TinyModel();
  return manifest;
}

inline absl::Status Save(const CheckpointId& id, Layout layout = {},
                         FileSystem& files = LocalFileSystem(),
                         int64_t max_piece_elements = kMaxPieceElements) {
  ASSIGN_OR_RETURN(const auto shards, WriteRanks(id, layout, files, max_piece_elements));
  return Commit(id, TinyManifest(id.step), shards,
                History(testing::ParseProto<v1::MetricsHistory>("steps { step: 1 lm_loss: 5.5 }")),
                files);
}

// Loads all of a checkpoint as the ranks of `layout` would, and compares every value.
inline absl::Status LoadAndCompare(const std::string& path, Layout layout = {}) {
  ASSIGN_OR_RETURN(const auto reader, Reader::Open(path));
  for (const auto& parameter : DeclareParameters(TinyModel())) {
    for (int rank = 0; rank < layout.ranks; ++rank) {
      for (const Box& box : layout.BoxesOf(parameter, rank)) {
        for (const v1::TensorKind kind : kAllKinds) {
          std::vector<float> values(box.elements());
          RETURN_IF_ERROR(reader->ReadTensor(parameter, kind, box, values.data()));
          EXPECT_EQ(values, Values(parameter, kind, box, reader->manifest().step()));
        }
      }
    }
  }
  return reader->ReadHistory().status();
}

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_TESTING_H_
