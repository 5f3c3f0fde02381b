#include "planner/work.h"

#include "planner/shapes.h"
#include "schedules/sharding.h"

namespace baton::planner {
namespace {

// Each product has two gradients, and each collective one. Only products with weights can wait.
StageWork FromForward(double weight_flops, double attention_flops, Traffic tensor, Traffic expert) {
  const double flops = weight_flops + attention_flops;
  return {{flops, tensor, expert}, {2 * flops, tensor, expert}, weight_flops};
}

void Add(StageWork& sum, const StageWork& part) {
  sum.forward += part.forward;
  sum.backward += part.backward;
  sum.weight_gradient_flops += part.weight_gradient_flops;
}

ByBlock<StageWork> BlockWork(const v1::JobSpec& job, const Machine& machine) {
  const Shapes s(job);
  const Traffic gather =
      Ring(machine, s.boundary_bytes() * s.tensor, job.parallelism().tensor(), 1);
  const Traffic exchange =
      AllToAll(machine, s.rows * s.hidden * s.element, job.parallelism().expert());
  const double projections = 2 * s.tokens * s.hidden * (s.qkv + s.queries);
  // Two products, each with half of the sequence on average.
  const double attention = 2 * s.tokens * s.sequence * s.queries;
  const double router = 2 * s.own_tokens * s.hidden * s.experts;
  const double experts = 2 * s.rows * s.hidden * 3 * s.expert_hidden;

  ByBlock<StageWork> work = {
      .embedding = FromForward(0, 0, gather, {}),
      .layer = FromForward(projections + router + experts, attention, gather * 2, exchange * 2),
      .head = FromForward(2 * s.tokens * s.hidden * s.vocabulary, 0, gather, {}),
      .module = FromForward(2 * s.own_tokens * 2 * s.hidden * s.hidden, 0, gather, {})};
  Add(work.module, work.layer);
  for (StageWork* block : {&work.layer, &work.module}) {
    if (job.training().recompute() == v1::RECOMPUTE_LAYERS) block->backward += block->forward;
    if (job.training().recompute() == v1::RECOMPUTE_EXPERTS) block->backward.flops += experts;
  }
  Add(work.module, work.head);
  return work;
}

}  // namespace

std::vector<StageWork> CountWork(const v1::JobSpec& job, const Machine& machine) {
  const ByBlock<StageWork> blocks = BlockWork(job, machine);
  std::vector<StageWork> stages;
  for (const schedules::Range& range : schedules::StageBlocks(job)) {
    StageWork& stage = stages.emplace_back();
    for (int block = range.begin; block < range.end; ++block) {
      Add(stage, blocks.Of(job.model(), block));
    }
  }
  return stages;
}

}  // namespace baton::planner
