#include "schedules/mesh.h"

#include "absl/base/optimization.h"

namespace baton::schedules {
namespace {

std::vector<int> Sequence(int first, int count, int stride) {
  std::vector<int> ranks(count);
  for (int i = 0; i < count; ++i) ranks[i] = first + i * stride;
  return ranks;
}

}  // namespace

std::string_view GroupName(Group group) {
  switch (group) {
    case Group::kWorld:
      return "world";
    case Group::kData:
      return "data";
    case Group::kExpert:
      return "expert";
    case Group::kExpertData:
      return "expert-data";
  }
  ABSL_UNREACHABLE();
}

int WorldSize(const v1::Parallelism& parallelism) { return Mesh(parallelism).size(); }

Mesh::Mesh(const v1::Parallelism& parallelism)
    : data_(parallelism.data()),
      tensor_(parallelism.tensor()),
      pipeline_(parallelism.pipeline()),
      expert_(parallelism.expert()) {}

std::vector<int> Mesh::Members(Group group, int rank) const {
  const int stage_start = PipelineIndex(rank) * stage_size();
  switch (group) {
    case Group::kWorld:
      return Sequence(0, size(), 1);
    case Group::kData:
      return Sequence(stage_start + rank % tensor_, data_, tensor_);
    case Group::kExpert:
      return Sequence(rank - rank % expert_, expert_, 1);
    case Group::kExpertData:
      return Sequence(stage_start + rank % expert_, stage_size() / expert_, expert_);
  }
  ABSL_UNREACHABLE();
}

}  // namespace baton::schedules
