#include "worker/model/gpt.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>

#include <functional>

namespace baton::model {

using nn::Chain;
using nn::Operations;
using nn::Tensor;
using nn::Tensors;
using spec::Role;

Tensor TargetsAtDepth(const Tensor& targets, int depth) {
  if (depth == 0) return targets;
  return at::constant_pad_nd(targets, {0, depth}, nn::kIgnoredTarget).slice(1, depth);
}

Gpt::Gpt(const v1::JobSpec& job, nn::ParameterStore& parameters, const comm::Groups& groups,
         const at::TensorOptions& options)
    : job_(job),
      blocks_(job.model()),
      parameters_(parameters),
      tensor_group_(groups[schedules::Group::kTensor]),
      options_(options),
      embedding_(parameters.Find(Role::kEmbedding)),
      output_(job.model().tie_embeddings() ? embedding_ : parameters.Find(Role::kOutput)) {
  const kernels::Rotary rotary =
      MakeRotary(job.model(), job.data().sequence_length(), options.device());
  for (int layer = 0; layer < blocks_.layers(); ++layer) {
    if (parameters.Find(Role::kRouter, layer) == nullptr) continue;
    layers_.emplace(layer, Layer{Attention(layer, parameters, rotary, tensor_group_),
                                 moe::MoeLayer(job, layer, parameters, groups)});
  }
}

Tensors Gpt::NewBoundary() const {
  const int64_t tokens =
      int64_t{job_.training().micro_batch_size()} * job_.data().sequence_length();
  return {at::empty({tokens / tensor_group_.size(), job_.model().hidden_size()}, options_)};
}

void Gpt::Append(int block, Chain& chain, const Samples& microbatch,
                 const StepAccount& account) const {
  if (block == spec::Blocks::kEmbedding) {
    chain.Compute(0, [=, this](Operations& operations, const Tensors&) {
      return Chain::Result{{Embed(operations, microbatch.tokens)}};
    });
  } else if (block < blocks_.head()) {
    const int layer = block - blocks_.OfLayer(0);
    AppendLayer(layer, chain, std::cref(layers_.at(layer).attention), account);
  } else if (block == blocks_.head()) {
    AppendHead(0, *parameters_.Find(Role::kFinalNorm), chain, microbatch, account);
  } else {
    AppendModule(block - blocks_.head(), chain, microbatch, account);
  }
}

Tensor Gpt::Embed(Operations& operations, const Tensor& tokens) const {
  return Operations::ReduceScatter(operations.Embed(tokens.flatten(), *embedding_), tensor_group_);
}

void Gpt::AppendLayer(int layer, Chain& chain, const moe::MoeLayer::Prelude& prelude,
                      const StepAccount& account) const {
  layers_.at(layer).moe.AppendTo(
      chain, prelude, {account.router_gradient, account.router_loss, account.expert_load[layer]});
}

void Gpt::AppendModule(int depth, Chain& chain, const Samples& microbatch,
                       const StepAccount& account) const {
  const int layer = job_.model().num_layers() + depth - 1;
  const auto find = [=, this](Role role) -> nn::Parameter& {
    return *parameters_.Find(role, layer);
  };
  const auto prelude = [=, this](Operations& operations, const Tensor& hidden) {
    const auto norm = [&](const Tensor& x, Role role) {
      return operations.RmsNorm(x, find(role), job_.model().norm_epsilon()).normalized;
    };
    // The module is told the token that the one before it had to predict. Past a sample's end
    // there is none, and no target either.
    const Tensor told =
        Embed(operations, TargetsAtDepth(microbatch.targets, depth - 1).clamp_min(0));
    const Tensor both =
        at::cat({norm(told, Role::kMtpEmbeddingNorm), norm(hidden, Role::kMtpHiddenNorm)}, 1);
    return layers_.at(layer).attention(operations,
                                       operations.Linear(both, find(Role::kMtpProjection)));
  };
  AppendLayer(layer, chain, prelude, account);
  AppendHead(depth, find(Role::kMtpFinalNorm), chain, microbatch, account);
}

void Gpt::AppendHead(int depth, nn::Parameter& norm, Chain& chain, const Samples& microbatch,
                     const StepAccount& account) const {
  chain.Compute(1, [=, this, &norm](Operations& operations, const Tensors& in) {
    const Tensor hidden = operations.RmsNorm(in[0], norm, job_.model().norm_epsilon()).normalized;
    // [microbatch's tokens, this rank's part of the vocabulary]
    const Tensor logits = operations.Linear(Operations::AllGather(hidden, tensor_group_), *output_);
    const Tensor loss =
        operations.CrossEntropy(logits, TargetsAtDepth(microbatch.targets, depth).flatten(),
                                output_->box.offsets[0], tensor_group_);
    if (tensor_group_.index() == 0) account.prediction_losses[depth].add_(loss.variable_data());
    const bool feeds_a_module = depth < job_.model().mtp().depth();
    if (!account.prediction_gradients.defined()) return Chain::Result{{}, loss};
    return Chain::Result{feeds_a_module ? Tensors{hidden} : Tensors{}, loss,
                         account.prediction_gradients[depth]};
  });
}

}  // namespace baton::model
