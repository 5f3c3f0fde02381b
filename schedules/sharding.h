#ifndef BATON_SCHEDULES_SHARDING_H_
#define BATON_SCHEDULES_SHARDING_H_

#include <cstdint>
#include <vector>

#include "baton/v1/job.pb.h"
#include "parameters/declaration.h"
#include "schedules/mesh.h"

// What each rank of a resolved job holds. The engine allocates from it, and the planner counts it.

namespace baton::schedules {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

// The layers of each stage. Without stage_layers, the stages in the middle get any extra ones
// first, since the first also has the embedding and the last the head. T5's two stacks are divided
// apart, each among its own stages.
std::vector<int> StageLayers(const v1::JobSpec& job);

// The blocks (see Blocks) of each stage. The last also runs multi-token prediction.
std::vector<Range> StageBlocks(const v1::JobSpec& job);

// A rank's part of a parameter.
struct Shard {
  ParameterDeclaration declaration;
  std::vector<int64_t> offsets;
  std::vector<int64_t> shape;
  int64_t elements = 0;
  // Where it starts in its bucket.
  int64_t position = 0;
};

// Shards that lie in one flat buffer, and are reduced and gathered together.
struct Bucket {
  // The ranks that hold copies.
  Group replicas;
  // Otherwise the weights have the job's dtype.
  bool fp32;
  // This rank's blocks that use it, ascending.
  std::vector<int> blocks;
  std::vector<Shard> shards = {};
  // With padding, so that it divides evenly among the replicas.
  int64_t elements = 0;
};

// In the order of the forward pass. All the replicas of a bucket get the same one.
std::vector<Bucket> BucketsOf(const v1::JobSpec& job, int rank);

// Whether any rank of the job communicates in `group`.
bool UsesGroup(const v1::JobSpec& job, Group group);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_SHARDING_H_
