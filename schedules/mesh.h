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
  // Ranks that hold copies of the same dense parameters.
  kData,
  // Ranks that together hold one copy of every expert, and exchange tokens.
  kExpert,
  // Ranks that hold copies of the same experts.
  kExpertData,
};

// Every rank connects its groups in this order.
inline constexpr std::array kAllGroups = {Group::kWorld, Group::kData, Group::kExpert,
                                          Group::kExpertData};

std::string_view GroupName(Group group);

int WorldSize(const v1::Parallelism& parallelism);

// Numbers the ranks of a resolved layout. The tensor index changes fastest and the pipeline index
// slowest, and an expert group is consecutive ranks, so the busiest groups stay inside a node.
class Mesh {
 public:
  explicit Mesh(const v1::Parallelism& parallelism);

  int size() const { return stage_size() * pipeline_; }
  int PipelineIndex(int rank) const { return rank / stage_size(); }

  // The rank at `pipeline_index` of the pipeline that `rank` is in.
  int PipelinePeer(int rank, int pipeline_index) const {
    return pipeline_index * stage_size() + rank % stage_size();
  }

  // The ranks of the group that `rank` is in, ascending.
  std::vector<int> Members(Group group, int rank) const;

 private:
  int stage_size() const { return data_ * tensor_; }

  int data_;
  int tensor_;
  int pipeline_;
  int expert_;
};

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_MESH_H_
