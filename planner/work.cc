#include "planner/work.h"

#include "planner/shapes.h"
#include "schedules/sharding.h"

namespace baton::planner {
namespace {

void Add(StageWork& sum, const StageWork& part) {
  sum.forward += part.forward;
  sum.backward += part.backward;
  sum.weight_gradient_flops += part.weight_gradient_flops;
}

// The all-gathers and reduce-scatters of a layer's forward.
Traffic LayerGathers(const Shapes& s, const Traffic& gather, const Traffic& encoder_gather) {
  // Attention and each MLP that tensor ranks share has one of each.
  Traffic traffic = gather * (2 * (1 + (s.shared_hidden > 0) + (s.dense_hidden > 0)));
  if (s.encoder_tokens == 0) return traffic;
  traffic += gather * 2;
  traffic += encoder_gather;
  return traffic;
}

StageWork BlockWork(const v1::JobSpec& job, const Machine& machine, const BlockKind& kind,
                    const spec::Flops& flops) {
  using enum BlockKind::Type;
  const Shapes s(job, kind);
  // Tensor ranks share every product, by its tokens or by its weight.
  const double samples = job.training().micro_batch_size() / s.tensor;
  const auto gather = [&](double own_bytes) {
    return Ring(machine, own_bytes * s.tensor, job.parallelism().tensor(), 1);
  };
  const Traffic one_gather = gather(s.state_bytes());
  PassWork forward = {.flops = samples * flops.total(), .tensor = {}, .expert = {}};
  if (kind.type == kLayer || kind.type == kModule) {
    forward.tensor = LayerGathers(s, one_gather, gather(s.encoder_bytes()));
  }
  if (kind.experts > 0) {
    forward.expert =
        AllToAll(machine, s.copies * s.hidden * s.element, job.parallelism().expert()) * 2;
  }
  // For the embedding or the output layer.
  if (kind.type != kLayer && kind.type != kEncoderEnd) forward.tensor += one_gather;

  const double logits =
      kind.type == kHead || kind.type == kModule ? 2 * s.tokens * s.hidden * s.vocabulary : 0;
  PassWork repeated;
  if (job.training().recompute() == v1::RECOMPUTE_EXPERTS) {
    repeated.flops = samples * flops.routed_experts;
  } else if (job.training().recompute() == v1::RECOMPUTE_LAYERS &&
             (kind.type == kLayer || kind.type == kModule)) {
    repeated = forward;
    repeated.flops -= logits;
  }
  if (kind.type == kModule) forward.tensor += one_gather;

  // Each product has two gradients, and each collective one. Only products with weights can wait.
  StageWork work = {
      forward, {2 * forward.flops, forward.tensor, forward.expert}, samples * flops.weights};
  work.backward += repeated;
  // Only the backward makes the logits.
  work.forward.flops -= logits;
  work.backward.flops += logits;
  return work;
}

}  // namespace

std::vector<StageWork> CountWork(const v1::JobSpec& job, const Machine& machine,
                                 std::span<const spec::Flops> flops) {
  const ByBlock<StageWork> blocks(job.model(), [&](const BlockKind& kind, int block) {
    return BlockWork(job, machine, kind, flops[block]);
  });
  std::vector<StageWork> stages;
  for (const schedules::Range& range : schedules::StageBlocks(job)) {
    StageWork& stage = stages.emplace_back();
    for (int64_t block = range.begin; block < range.end; ++block) Add(stage, blocks[block]);
    stage.output_bytes = BytesAfter(job, static_cast<int>(range.end) - 1);
  }
  return stages;
}

}  // namespace baton::planner
