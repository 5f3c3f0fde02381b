#include "schedules/sharding.h"

#include <string_view>
#include <vector>

#include "schedules/testing.h"

namespace baton::schedules {
namespace {

using ::baton::testing::ParseProto;
using ::testing::ElementsAre;

TEST(MeshTest, GroupsOfARankInTheLastStage) {
  const Mesh mesh(Layout(v1::SCHEDULE_1F1B, 3, {.data = 4, .tensor = 2, .expert = 4}));
  EXPECT_EQ(mesh.size(), 24);
  EXPECT_THAT(mesh.Members(Group::kTensor, 21), ElementsAre(20, 21));
  EXPECT_THAT(mesh.Members(Group::kData, 21), ElementsAre(17, 19, 21, 23));
  EXPECT_THAT(mesh.Members(Group::kStage, 21), ElementsAre(16, 17, 18, 19, 20, 21, 22, 23));
  EXPECT_THAT(mesh.Members(Group::kExpert, 21), ElementsAre(20, 21, 22, 23));
  EXPECT_THAT(mesh.Members(Group::kExpertData, 21), ElementsAre(17, 21));
  EXPECT_THAT(mesh.Members(Group::kPipeline, 21), ElementsAre(5, 13, 21));
  EXPECT_THAT(mesh.Members(Group::kEnds, 21), ElementsAre(1, 3, 5, 7, 17, 19, 21, 23));
  EXPECT_THAT(mesh.Members(Group::kEnds, 13), ElementsAre(13));
}

TEST(MeshTest, InterleavingWrapsAndDualPipeVTurnsBack) {
  const auto owners = [](const Mesh& mesh) {
    std::vector<int> result(mesh.stages());
    for (int stage = 0; stage < mesh.stages(); ++stage) result[stage] = mesh.OwnerOf(stage);
    return result;
  };
  const Mesh folded(DualPipeV(3, /*detach=*/false, {.data = 2}));
  EXPECT_THAT(owners(Mesh(Interleaved(3, 2))), ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(owners(folded), ElementsAre(0, 1, 2, 2, 1, 0));
  EXPECT_THAT(folded.Members(Group::kEnds, 1), ElementsAre(1));
}

v1::JobSpec Job(const v1::Parallelism& layout, int layers) {
  auto job = ParseProto<v1::JobSpec>(R"pb(
    model {
      hidden_size: 16
      num_attention_heads: 4
      num_kv_heads: 2
      head_dim: 4
      vocab_size: 257
      tie_embeddings: true
      moe { num_experts: 8 top_k: 2 expert_hidden_size: 12 }
    }
    precision { dtype: DTYPE_FP32 }
  )pb");
  job.mutable_model()->set_num_layers(layers);
  *job.mutable_parallelism() = layout;
  return job;
}

TEST(ShardingTest, TheLastStageGetsNoExtraLayer) {
  v1::JobSpec job = Job(Layout(v1::SCHEDULE_1F1B, 4), 10);
  EXPECT_THAT(StageLayers(job), ElementsAre(2, 3, 3, 2));
  EXPECT_THAT(StageBlocks(job), ElementsAre(Range{0, 3}, Range{3, 6}, Range{6, 9}, Range{9, 12}));
  for (const int layers : {4, 3, 2, 1}) job.mutable_parallelism()->add_stage_layers(layers);
  EXPECT_THAT(StageBlocks(job), ElementsAre(Range{0, 5}, Range{5, 8}, Range{8, 10}, Range{10, 12}));
}

TEST(ShardingTest, EachParameterHasItsPartAndItsReplicas) {
  const v1::JobSpec job =
      Job(Layout(v1::SCHEDULE_1F1B, 2, {.data = 2, .tensor = 2, .expert = 2}), 2);
  const auto expect = [&](int rank, std::string_view name, Group replicas,
                          const std::vector<int64_t>& offsets, const std::vector<int64_t>& shape) {
    for (const Bucket& bucket : BucketsOf(job, rank)) {
      for (const Shard& shard : bucket.shards) {
        if (shard.declaration.name != name) continue;
        EXPECT_EQ(bucket.replicas, replicas) << name;
        EXPECT_EQ(shard.offsets, offsets) << name;
        EXPECT_EQ(shard.shape, shape) << name;
        return;
      }
    }
    ADD_FAILURE() << "rank " << rank << " has no " << name;
  };
  expect(0, "embedding", Group::kEnds, {0, 0}, {128, 16});
  expect(7, "embedding", Group::kEnds, {128, 0}, {129, 16});
  expect(7, "layers.1.attention.qkv", Group::kData, {1, 0, 0, 0}, {1, 4, 4, 16});
  expect(7, "layers.1.attention.output", Group::kData, {0, 8}, {16, 8});
  expect(7, "layers.1.moe.router", Group::kStage, {0, 0}, {8, 16});
  expect(7, "layers.1.moe.down", Group::kExpertData, {4, 0, 0}, {4, 16, 12});
  // 129 x 16 elements, padded to 64 for each of the 4 replicas.
  EXPECT_EQ(BucketsOf(job, 7).front().elements, 2304);
}

}  // namespace
}  // namespace baton::schedules
