#include "planner/state.h"

#include <algorithm>

#include "parameters/declaration.h"
#include "planner/fp8_bytes.h"
#include "planner/shapes.h"
#include "schedules/mesh.h"
#include "schedules/sharding.h"

namespace baton::planner {
namespace {

// Follows worker/optimizer/zero.cc. Weights are gathered one block ahead, and a gradient is freed
// one block late, which for the first block is in the next microbatch.
void AddTransient(const schedules::Bucket& bucket, double weights, double gradients,
                  bool microbatch_follows, RankState& state) {
  const auto uses = [&](int block) { return std::ranges::binary_search(bucket.blocks, block); };
  const int blocks = std::ssize(state.forward_buckets);
  const bool lingers = microbatch_follows && uses(0);
  for (int block = 0; block < blocks; ++block) {
    if (uses(block) || uses(block + 1)) state.forward_buckets[block] += weights;
    if (lingers) state.forward_buckets[block] += gradients;
    if (uses(block) || uses(block - 1)) state.backward_buckets[block] += weights;
    if (uses(block) || (block + 1 < blocks ? uses(block + 1) : lingers)) {
      state.backward_buckets[block] += gradients;
    }
  }
}

}  // namespace

RankState CountState(const v1::JobSpec& job, const Machine& machine, int pipeline_index) {
  const schedules::Mesh mesh(job.parallelism());
  const int rank = mesh.PipelinePeer(0, pipeline_index);
  RankState state;
  if (job.parallelism().zero_stage() >= 2) {
    state.forward_buckets.resize(Blocks(job.model()).count());
    state.backward_buckets = state.forward_buckets;
  }
  for (const schedules::Bucket& bucket : schedules::BucketsOf(job, rank)) {
    const std::vector<int> members = mesh.Members(bucket.replicas, rank);
    const int replicas = std::ssize(members);
    const int stage = replicas > 1 ? job.parallelism().zero_stage() : 0;
    const auto all = static_cast<double>(bucket.elements);
    const double held = stage >= 1 ? all / replicas : all;
    const double element = bucket.fp32 ? kFloat : ElementBytes(job);

    state.weights += element * (stage >= 3 ? held : all);
    state.gradients += kFloat * (stage >= 2 ? held : all);
    state.optimizer += kFloat * held * (bucket.fp32 ? 2 : 3);
    state.updated += held;
    for (const schedules::Shard& shard : bucket.shards) {
      state.weights += ReusedWeightBytes(job, shard);
    }
    if (stage >= 2) {
      AddTransient(bucket, stage >= 3 ? element * all : 0, kFloat * all,
                   schedules::Microbatches(job) > 1, state);
    }
    if (replicas == 1) continue;

    const int stride = (members.back() - members.front()) / (replicas - 1);
    // A transient bucket travels for each block that uses it.
    const double uses = std::ssize(bucket.blocks);
    ++state.shared_buckets;
    // An all-reduce is a reduce-scatter and an all-gather.
    state.reduction += Ring(machine, kFloat * all, replicas, stride) * (stage >= 2   ? uses
                                                                        : stage == 1 ? 1
                                                                                     : 2);
    if (stage >= 1) {
      state.gather += Ring(machine, element * all, replicas, stride) * (stage >= 3 ? uses : 1);
    }
  }
  return state;
}

}  // namespace baton::planner
