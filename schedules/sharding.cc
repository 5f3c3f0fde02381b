#include "schedules/sharding.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/arithmetic.h"

namespace baton::schedules {
namespace {

// Keeps each shard and each rank's part of a bucket on a boundary that any kernel accepts.
constexpr int64_t kAlignment = 64;

// An odd vocabulary is cut unevenly rather than padded, so no row exists that is not a token.
void Cut(Shard& shard, int dimension, int parts, int index) {
  if (dimension == kNotSharded) return;
  const int64_t size = shard.shape[dimension];
  // Tensor cores want multiples of 8 rows.
  const int64_t unit = size % parts != 0 && size >= 64 * parts ? 8 : 1;
  const auto boundary = [&](int i) { return i == parts ? size : size * i / parts / unit * unit; };
  shard.offsets[dimension] = boundary(index);
  shard.shape[dimension] = boundary(index + 1) - boundary(index);
}

Shard ShardOf(ParameterDeclaration declaration, const v1::Parallelism& layout, int rank) {
  Shard shard{std::move(declaration), {}, {}};
  shard.shape = shard.declaration.shape;
  shard.offsets.resize(shard.shape.size());
  Cut(shard, shard.declaration.expert_dimension, layout.expert(), rank % layout.expert());
  Cut(shard, shard.declaration.tensor_dimension, layout.tensor(), rank % layout.tensor());
  shard.elements =
      std::reduce(shard.shape.begin(), shard.shape.end(), int64_t{1}, std::multiplies<>());
  return shard;
}

Group EmbeddingStages(const v1::Model& model) {
  if (!IsT5(model)) return Group::kEnds;
  return model.tie_embeddings() ? Group::kStartsAndEnd : Group::kStarts;
}

// The group of a parameter that ranks at several places in the pipeline hold.
Group StagesSharing(Role role, const v1::Model& model) {
  if (role == Role::kEncoderPositionBias) return Group::kEncoder;
  return role == Role::kDecoderPositionBias ? Group::kDecoder : EmbeddingStages(model);
}

Group ReplicasOf(const ParameterDeclaration& declaration, const v1::Parallelism& layout) {
  if (declaration.expert_dimension != kNotSharded) return Group::kExpertData;
  // Tensor ranks see different tokens or heads, so each has only part of such a gradient.
  const bool whole = declaration.tensor_dimension == kNotSharded;
  return whole && layout.tensor() > 1 ? Group::kStage : Group::kData;
}

void DivideEvenly(int layers, int stages, std::vector<int>& result) {
  result.resize(result.size() + stages, layers / stages);
  for (int i = 0; i < layers % stages; ++i) ++result[result.size() - 2 - i];
}

}  // namespace

std::vector<int> StageLayers(const v1::JobSpec& job) {
  const auto& given = job.parallelism().stage_layers();
  if (!given.empty()) return {given.begin(), given.end()};
  const int stages = Mesh(job.parallelism()).stages();
  const int split = job.parallelism().encoder_stages();
  const Blocks blocks(job.model());
  const int below = split > 0 ? blocks.encoder_layers() : 0;
  std::vector<int> result;
  if (split > 0) DivideEvenly(below, split, result);
  DivideEvenly(blocks.main_layers() - below, stages - split, result);
  return result;
}

std::vector<Range> StageBlocks(const v1::JobSpec& job) {
  const Blocks blocks(job.model());
  std::vector<Range> ranges;
  int64_t next = Blocks::kEmbedding;
  const int split = job.parallelism().encoder_stages();
  for (int stage = 0; const int layers : StageLayers(job)) {
    // The embedding, the encoder's end and the decoder's start.
    const int others = (stage == 0 ? 1 : 0) + (split > 0 && stage == split - 1 ? 1 : 0) +
                       (split > 0 && stage == split ? 1 : 0);
    ranges.push_back({next, next + layers + others});
    next = ranges.back().end;
    ++stage;
  }
  ranges.back().end = blocks.count();
  return ranges;
}

std::vector<Bucket> BucketsOf(const v1::JobSpec& job, int rank) {
  const v1::Parallelism& layout = job.parallelism();
  const Mesh mesh(layout);
  std::vector<int> stage_of_block;
  for (int stage = 0; const Range& blocks : StageBlocks(job)) {
    stage_of_block.resize(blocks.end, stage++);
  }
  const auto is_here = [&](int block) {
    return mesh.OwnerOf(stage_of_block[block]) == mesh.PipelineIndex(rank);
  };
  // ZeRO stages 2 and 3 hold a whole bucket only while one of its blocks runs.
  const int64_t enough = layout.zero_stage() >= 2 ? 0 : layout.bucket_size();

  std::vector<Bucket> buckets;
  std::map<std::tuple<Group, bool, int /*stage*/>, size_t> open;
  for (ParameterDeclaration& declaration : DeclareParameters(job.model())) {
    std::vector<int> blocks = declaration.blocks;
    const bool elsewhere_too = std::erase_if(blocks, std::not_fn(is_here)) > 0;
    if (blocks.empty()) continue;
    const Group replicas = elsewhere_too ? StagesSharing(declaration.role, job.model())
                                         : ReplicasOf(declaration, layout);
    const bool fp32 = declaration.always_fp32 || job.precision().dtype() == v1::DTYPE_FP32;

    const auto [entry, is_first] = open.try_emplace({replicas, fp32, stage_of_block[blocks[0]]});
    if (is_first ||
        (buckets[entry->second].elements >= enough &&
         buckets[entry->second].shards.back().declaration.blocks != declaration.blocks)) {
      entry->second = buckets.size();
      buckets.push_back({replicas, fp32, {}});
    }
    Bucket& bucket = buckets[entry->second];
    bucket.blocks.insert(bucket.blocks.end(), blocks.begin(), blocks.end());
    Shard& shard = bucket.shards.emplace_back(ShardOf(std::move(declaration), layout, rank));
    shard.position = bucket.elements;
    bucket.elements = RoundUp(shard.position + shard.elements, kAlignment);
  }
  for (Bucket& bucket : buckets) {
    std::ranges::sort(bucket.blocks);
    bucket.blocks.erase(std::ranges::unique(bucket.blocks).begin(), bucket.blocks.end());
    const int64_t replicas = std::ssize(mesh.Members(bucket.replicas, rank));
    bucket.elements = RoundUp(bucket.elements, kAlignment * replicas);
  }
  return buckets;
}

bool UsesGroup(const v1::JobSpec& job, Group group) {
  if (group == Group::kStage) return job.parallelism().tensor() > 1;
  if (!JoinsStages(group)) return true;
  const v1::Model& model = job.model();
  if (!IsT5(model)) {
    return group == Group::kEnds && (model.tie_embeddings() || model.mtp().depth() > 0);
  }
  return group == EmbeddingStages(model) || group == Group::kEncoder || group == Group::kDecoder;
}

}  // namespace baton::schedules
