#include "worker/optimizer/sharded_adamw.h"

#include <algorithm>
#include <utility>

namespace baton::optimizer {
namespace {

struct Range {
  int64_t begin;
  int64_t end;
};

// Appends the parameters' slices within `range` of a bucket, whose state starts at `state_begin`.
void AppendSlices(const nn::Bucket& bucket, Range range, const kernels::AdamWState& state,
                  int64_t state_begin, std::vector<Slice>& slices) {
  for (const nn::Parameter* parameter : bucket.parameters) {
    const int64_t begin = std::max(range.begin, parameter->offset);
    const int64_t end = std::min(range.end, parameter->offset + parameter->box.elements());
    if (begin >= end) continue;
    const auto of_state = [&](const at::Tensor& flat) {
      return flat.slice(0, begin - state_begin, end - state_begin);
    };
    slices.push_back(
        {parameter,
         begin - parameter->offset,
         end - parameter->offset,
         bucket.weights.slice(0, begin, end),
         bucket.gradients.slice(0, begin, end),
         {of_state(state.master), of_state(state.exp_avg), of_state(state.exp_avg_sq)}});
  }
}

}  // namespace

ShardedAdamW::ShardedAdamW(v1::Optimizer settings, bool shard_state,
                           const nn::ParameterStore& parameters, const kernels::Kernels& kernels)
    : settings_(std::move(settings)),
      shard_state_(shard_state),
      parameters_(parameters),
      kernels_(kernels) {
  for (const nn::Bucket& bucket : parameters.buckets()) {
    const int64_t size = bucket.weights.size(0);
    const int64_t part = size / bucket.replicas->size();
    const Range owned{bucket.replicas->index() * part, (bucket.replicas->index() + 1) * part};
    const Range held = shard_state ? owned : Range{0, size};
    // fp32 weights are their own master copy.
    const at::Tensor master = bucket.weights.slice(0, held.begin, held.end).to(at::kFloat);
    const kernels::AdamWState state{master, master.new_zeros(master.sizes()),
                                    master.new_zeros(master.sizes())};
    AppendSlices(bucket, held, state, held.begin, held_);
    AppendSlices(bucket, owned, state, held.begin, owned_);
  }
}

comm::Pending ShardedAdamW::ReduceGradients() {
  comm::Pending pending;
  for (const nn::Bucket& bucket : parameters_.buckets()) {
    for (nn::Parameter* parameter : bucket.parameters) parameter->EndStep();
    pending.Add(shard_state_ ? bucket.replicas->ReduceScatter(bucket.gradients)
                             : bucket.replicas->AllReduce(bucket.gradients));
  }
  return pending;
}

void ShardedAdamW::AddSquaredNorm(const at::Tensor& total) const {
  for (const nn::Bucket& bucket : parameters_.buckets()) {
    total.add_(kernels_.SumOfSquares(bucket.replicas->OwnPart(bucket.gradients)));
  }
}

void ShardedAdamW::Update(double learning_rate, double gradient_norm) {
  kernels::AdamWOptions options{.learning_rate = learning_rate,
                                .beta1 = settings_.beta1(),
                                .beta2 = settings_.beta2(),
                                .epsilon = settings_.epsilon(),
                                .update = ++updates_};
  if (settings_.clip_grad_norm() > 0) {
    // The small term is that of PyTorch and Megatron.
    options.gradient_scale = std::min(1.0, settings_.clip_grad_norm() / (gradient_norm + 1e-6));
  }
  for (const Slice& slice : held_) {
    options.weight_decay = slice.parameter->declaration.is_gain() ? 0 : settings_.weight_decay();
    kernels_.AdamW(slice.gradient, slice.state, slice.weights, options);
  }
  ShareWeights();
}

void ShardedAdamW::Restore(int64_t updates) {
  updates_ = updates;
  for (const Slice& slice : held_) {
    if (!slice.weights.is_alias_of(slice.state.master)) slice.weights.copy_(slice.state.master);
  }
  ShareWeights();
}

void ShardedAdamW::ShareWeights() {
  if (!shard_state_) return;
  comm::Pending pending;
  for (const nn::Bucket& bucket : parameters_.buckets()) {
    pending.Add(bucket.replicas->AllGather(bucket.weights));
  }
  pending.Wait();
}

}  // namespace baton::optimizer
