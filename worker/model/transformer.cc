#include "worker/model/transformer.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/stable_hash.h"

namespace baton::model {
namespace {

using nn::Chain;
using nn::Operations;
using nn::Site;
using nn::Tensor;
using nn::Tensors;

const Tensor& TokensOf(const Microbatch& microbatch, Stack stack) {
  return stack == kEncoder ? microbatch.samples.encoder_tokens : microbatch.samples.tokens;
}

moe::RouterAccount AccountOf(const StepAccount& account, Stack stack, int layer, int experts) {
  return {.loss_gradient = account.router_gradients[stack],
          .auxiliary_loss = account.router_losses[stack],
          .dropped = account.dropped[layer],
          .expert_load = account.expert_load[layer].narrow(0, 0, experts),
          .running_counts = account.running_counts[layer].narrow(0, 0, experts)};
}

}  // namespace

Tensor TargetsAtDepth(const Tensor& targets, int depth) {
  if (depth == 0) return targets;
  return at::constant_pad_nd(targets, {0, depth}, nn::kIgnoredTarget).slice(1, depth);
}

Transformer::Transformer(const v1::JobSpec& job, nn::ParameterStore& parameters,
                         const comm::Groups& groups, const at::TensorOptions& options)
    : job_(job),
      model_(job.model()),
      blocks_(model_),
      parameters_(parameters),
      tensor_group_(groups[schedules::Group::kTensor]),
      options_(options),
      embedding_(parameters.Find(Role::kEmbedding)),
      output_(model_.tie_embeddings() ? embedding_ : parameters.Find(Role::kOutput)) {
  const int64_t longest = std::max(job.data().sequence_length(), job.data().decoder_length());
  for (const auto& [stack, role] : {std::pair{kEncoder, Role::kEncoderPositionBias},
                                    std::pair{kDecoder, Role::kDecoderPositionBias}}) {
    if (nn::Parameter* table = parameters.Find(role)) {
      position_bias_[stack].emplace(model_.relative_positions(), stack == kDecoder, longest,
                                    *table);
    }
  }
  const kernels::Rotary rotary =
      IsT5(model_) ? kernels::Rotary() : MakeRotary(model_, longest, options.device());
  for (int layer = 0; layer < blocks_.layers(); ++layer) {
    if (parameters.Find(Role::kAttentionNorm, layer) != nullptr) AddLayer(layer, rotary, groups);
  }
}

void Transformer::AddLayer(int layer, const kernels::Rotary& rotary, const comm::Groups& groups) {
  Layer& parts = layers_[layer];
  if (IsT5(model_)) {
    parts.attention =
        NewBiasedAttention(model_, layer, parameters_, *position_bias_[StackOf(layer)]);
    if (StackOf(layer) == kDecoder) parts.cross = NewCrossAttention(model_, layer, parameters_);
  } else if (model_.has_latent_attention()) {
    parts.attention = NewLatentAttention(model_, layer, parameters_, rotary);
  } else {
    parts.attention = NewRotaryAttention(model_, layer, parameters_, rotary);
  }
  if (ExpertsOfLayer(model_, layer) > 0) {
    parts.moe.emplace(job_, layer, parameters_, groups);
  } else {
    parts.dense.emplace(model_, parameters_.Get(Role::kDenseGateUp, layer),
                        parameters_.Get(Role::kDenseDown, layer), Site::kDenseActivation);
    parts.dense_norm = &parameters_.Get(Role::kFeedForwardNorm, layer);
  }
}

nn::TokenRows Transformer::RowsOf(const Microbatch& microbatch, Stack stack, int layer) const {
  const Tensor& tokens = TokensOf(microbatch, stack);
  const uint64_t of_step = StableHash(StableHash(job_.seed(), "noise"), microbatch.step);
  return {.samples = tokens.size(0),
          .length = tokens.size(1),
          .real = IsT5(model_) ? tokens.ne(kPadding).flatten() : Tensor(),
          .mode = microbatch.mode,
          .key = StableHash(StableHash(of_step, stack), layer),
          .first_sample = microbatch.first_sample,
          .tensor_group = tensor_group_,
          .device = options_.device()};
}

Tensors Transformer::NewBoundary(int block) const {
  const auto rows = [&](int64_t length) {
    const int64_t tokens = job_.training().micro_batch_size() * length;
    return at::empty({tokens / tensor_group_.size(), model_.hidden_size()}, options_);
  };
  const v1::Data& data = job_.data();
  if (!IsT5(model_) || block <= blocks_.decoder_start()) return {rows(data.sequence_length())};
  if (block == blocks_.head()) return {rows(data.decoder_length())};
  return {rows(data.sequence_length()), rows(data.decoder_length())};
}

void Transformer::Append(int block, Chain& chain, const Microbatch& microbatch,
                         const StepAccount& account) const {
  const bool t5 = IsT5(model_);
  if (block == Blocks::kEmbedding) {
    AppendEmbedding(t5 ? kEncoder : kDecoder, chain, microbatch);
  } else if (t5 && block == blocks_.encoder_end()) {
    AppendEncoderEnd(chain, microbatch);
  } else if (t5 && block == blocks_.decoder_start()) {
    AppendEmbedding(kDecoder, chain, microbatch);
  } else {
    if (block != blocks_.head()) AppendLayer(blocks_.LayerOf(block), chain, microbatch, account);
    if (block >= blocks_.head()) AppendHead(block - blocks_.head(), chain, microbatch, account);
  }
}

// Padding, and a place past a sample's end, are given token 0.
Tensor Transformer::Embed(Operations& operations, const Tensor& tokens) const {
  return Operations::ReduceScatter(operations.Embed(tokens.flatten().clamp_min(0), *embedding_),
                                   tensor_group_);
}

Tensor Transformer::Norm(Operations& operations, const Tensor& x, Role role, int layer) const {
  return operations.RmsNorm(x, parameters_.Get(role, layer), model_.norm_epsilon()).normalized;
}

// The output layer takes all of the microbatch's tokens.
Tensor Transformer::OutputRows(const Tensor& normalized) const {
  return Operations::AllGather(
      model_.scale_output() ? normalized.mul(1 / std::sqrt(model_.hidden_size())) : normalized,
      tensor_group_);
}

Tensor Transformer::Logits(Operations& operations, const Tensor& hidden) const {
  return operations.Linear(OutputRows(Norm(operations, hidden, Role::kFinalNorm)), *output_);
}

void Transformer::AppendEmbedding(Stack stack, Chain& chain, const Microbatch& microbatch) const {
  chain.Compute(0, [this, stack, &microbatch](Operations& operations, const Tensors&) {
    return Chain::Result{
        {operations.Dropout(Embed(operations, TokensOf(microbatch, stack)), model_.dropout(),
                            RowsOf(microbatch, stack, kNoLayer), Site::kEmbedding)}};
  });
}

void Transformer::AppendEncoderEnd(Chain& chain, const Microbatch& microbatch) const {
  chain.Compute(1, [this, &microbatch](Operations& operations, const Tensors& in) {
    return Chain::Result{
        {operations.Dropout(Norm(operations, in[0], Role::kEncoderFinalNorm), model_.dropout(),
                            RowsOf(microbatch, kEncoder, kNoLayer), Site::kStackOutput)}};
  });
}

void Transformer::AppendLayer(int layer, Chain& chain, const Microbatch& microbatch,
                              const StepAccount& account) const {
  const Layer& parts = layers_.at(layer);
  const nn::TokenRows rows = RowsOf(microbatch, StackOf(layer), layer);
  const moe::Prelude prelude = AttentionOf(layer, microbatch, rows);
  const auto append = [&] {
    if (parts.moe) {
      const int experts = ExpertsOfLayer(model_, layer);
      return parts.moe->AppendTo(chain, prelude, rows,
                                 rows.training()
                                     ? AccountOf(account, StackOf(layer), layer, experts)
                                     : moe::RouterAccount());
    }
    chain.Compute(prelude.inputs, [=, this, &parts](Operations& operations, const Tensors& in) {
      Tensors stack = prelude.run(operations, in);
      const auto [x, residual] =
          operations.RmsNorm(stack.back(), *parts.dense_norm, model_.norm_epsilon());
      stack.back() = residual.add(operations.Dropout(
          (*parts.dense)(operations, x, rows), model_.dropout(), rows, Site::kFeedForwardOutput));
      return Chain::Result{std::move(stack)};
    });
  };
  if (job_.training().recompute() == v1::RECOMPUTE_LAYERS) {
    chain.Recompute(prelude.inputs, append);
  } else {
    append();
  }
}

moe::Prelude Transformer::AttentionOf(int layer, const Microbatch& microbatch,
                                      const nn::TokenRows& rows) const {
  const Layer& parts = layers_.at(layer);
  const auto run = [=, this, &parts, &microbatch](Operations& operations, const Tensors& in) {
    Tensor x = layer < blocks_.main_layers() ? in.back()
                                             : ModuleInput(operations, layer, in[0], microbatch);
    x = (*parts.attention)(operations, x, {microbatch, rows});
    if (parts.cross == nullptr) return Tensors{x};
    x = (*parts.cross)(operations, x, {microbatch, rows, in[0]});
    // Passing the encoder's output on makes its gradient the sum over the later layers too.
    return layer + 1 < blocks_.main_layers() ? Tensors{in[0], x} : Tensors{x};
  };
  return {parts.cross == nullptr ? 1 : 2, run};
}

// A multi-token prediction module is told the token that the one before it had to predict.
Tensor Transformer::ModuleInput(Operations& operations, int layer, const Tensor& hidden,
                                const Microbatch& microbatch) const {
  const Tensor told =
      Embed(operations, TargetsAtDepth(microbatch.samples.targets, layer - blocks_.main_layers()));
  const Tensor both = at::cat({Norm(operations, told, Role::kMtpEmbeddingNorm, layer),
                               Norm(operations, hidden, Role::kMtpHiddenNorm, layer)},
                              1);
  return operations.Linear(both, parameters_.Get(Role::kMtpProjection, layer));
}

void Transformer::AppendHead(int depth, Chain& chain, const Microbatch& microbatch,
                             const StepAccount& account) const {
  chain.Compute(1, [=, this, &microbatch, &account](Operations& operations, const Tensors& in) {
    Tensor hidden = depth == 0 ? Norm(operations, in[0], Role::kFinalNorm)
                               : Norm(operations, in[0], Role::kMtpFinalNorm,
                                      blocks_.main_layers() + depth - 1);
    if (IsT5(model_)) {
      hidden = operations.Dropout(hidden, model_.dropout(), RowsOf(microbatch, kDecoder, kNoLayer),
                                  Site::kStackOutput);
    }
    const Tensor loss = operations.OutputLoss(
        OutputRows(hidden), *output_, TargetsAtDepth(microbatch.samples.targets, depth).flatten(),
        tensor_group_, tensor_group_.index() == 0 ? account.prediction_losses[depth] : Tensor());
    if (microbatch.mode != nn::Mode::kTraining) return Chain::Result{{}, loss};
    return Chain::Result{depth < model_.mtp().depth() ? Tensors{hidden} : Tensors{}, loss,
                         account.prediction_gradients[depth]};
  });
}

}  // namespace baton::model
