#ifndef BATON_SCHEDULES_MESH_H_
#define BATON_SCHEDULES_MESH_H_

#include <array>
#include <string_view>
#include <vector>

#include "baton/v1/job.pb.h"

namespace baton::schedules {

// The sets of ranks that communicate.
enum class Group {
  kWorld,
  // Ranks that differ only in their samples.
  kData,
  // Ranks that share a microbatch's tokens, heads and vocabulary.
  kTensor,
  // All the ranks at one place in the pipeline: data x tensor.
  kStage,
  // Ranks that together hold one copy of every expert, and exchange tokens.
  kExpert,
  // Ranks that hold copies of the same experts.
  kExpertData,
  // Ranks that pass a microbatch from stage to stage.
  kPipeline,
  // Each of the others joins the data groups of some stages that share a parameter, where those are
  // on different ranks. Any other rank is alone in its group. This one has the first and the last.
  kEnds,
  // The first stage of T5's encoder and of its decoder.
  kStarts,
  kStartsAndEnd,
  kEncoder,
  kDecoder,
};

inline bool JoinsStages(Group group) { return group >= Group::kEnds; }

// Every rank connects its groups in this order.
inline constexpr std::array kAllGroups = {Group::kWorld,        Group::kData,    Group::kTensor,
                                          Group::kStage,        Group::kExpert,  Group::kExpertData,
                                          Group::kPipeline,     Group::kEnds,    Group::kStarts,
                                          Group::kStartsAndEnd, Group::kEncoder, Group::kDecoder};

std::string_view GroupName(Group group);

int WorldSize(const v1::Parallelism& parallelism);

// Those of one data-parallel replica in one step.
inline int Microbatches(const v1::JobSpec& job) {
  return job.training().global_batch_size() / job.training().micro_batch_size() /
         job.parallelism().data();
}

// The stages on each pipeline rank.
int ChunksPerRank(const v1::Parallelism& parallelism);

// Numbers the ranks of a resolved layout. The tensor index changes fastest and the pipeline index
// slowest, and an expert group is consecutive ranks, so the busiest groups stay inside a node.
class Mesh {
 public:
  explicit Mesh(const v1::Parallelism& parallelism);

  int size() const { return stage_size() * pipeline_; }
  int PipelineIndex(int rank) const { return rank / stage_size(); }

  int stages() const { return pipeline_ * chunks_; }
  // The pipeline index of the ranks that run `stage`.
  int OwnerOf(int stage) const;

  // The rank at `pipeline_index` of the pipeline that `rank` is in.
  int PipelinePeer(int rank, int pipeline_index) const {
    return pipeline_index * stage_size() + rank % stage_size();
  }

  // The ranks of the group that `rank` is in, ascending.
  std::vector<int> Members(Group group, int rank) const;

 private:
  int stage_size() const { return data_ * tensor_; }
  std::vector<int> Joined(const std::vector<int>& stages, int rank) const;

  int data_;
  int tensor_;
  int pipeline_;
  int expert_;
  int chunks_;
  int encoder_stages_;
  // DualPipeV's second chunk runs back from the last rank to the first.
  bool folded_;
};

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_MESH_H_
