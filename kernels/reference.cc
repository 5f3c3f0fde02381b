#include "kernels/reference.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/embedding_dense_backward.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace baton::kernels {
namespace {

Tensor Wide(const Tensor& x) { return x.to(at::kFloat); }

Tensor InverseRms(const Tensor& x, double epsilon) {
  return (x.square().mean(-1, /*keepdim=*/true) + epsilon).rsqrt();
}

Tensor NormGradient(const Tensor& gradient, const Tensor& x, const Tensor& inverse_rms,
                    const Tensor& gain, const Tensor& gain_gradient) {
  const Tensor unit = x * inverse_rms;
  gain_gradient.add_((gradient * unit).flatten(0, -2).sum(0));
  const Tensor scaled = gradient * gain;
  return (scaled - unit * (scaled * unit).mean(-1, /*keepdim=*/true)) * inverse_rms;
}

// `x` is [batch, sequence, heads, head_dim].
Tensor Rotate(const Tensor& x, const Tensor& cosine, const Tensor& sine) {
  const std::vector<Tensor> halves = x.chunk(2, -1);
  const Tensor c = cosine.unsqueeze(1);
  const Tensor s = sine.unsqueeze(1);
  return at::cat({halves[0] * c - halves[1] * s, halves[1] * c + halves[0] * s}, -1);
}

Heads SplitHeads(const Tensor& qkv) {
  return {qkv.slice(3, 0, -2).flatten(2, 3), qkv.select(3, -2), qkv.select(3, -1)};
}

// The Mix of base/stable_hash.h, on signed integers, whose shift brings in copies of the sign.
Tensor Mixed(const Tensor& bits) {
  const auto folded = [](const Tensor& x, int shift) {
    return x ^ (x.__rshift__(shift) & static_cast<int64_t>(~uint64_t{0} >> shift));
  };
  const Tensor once = folded(bits, 30) * static_cast<int64_t>(0xbf58476d1ce4e5b9);
  return folded(folded(once, 27) * static_cast<int64_t>(0x94d049bb133111eb), 31);
}

}  // namespace

std::string ReferenceKernels::Name() const { return "reference"; }

void ReferenceKernels::Multiply(const Tensor& a, const Tensor& b, const Tensor& out,
                                Write write) const {
  const Tensor product = Wide(a).mm(Wide(b));
  out.copy_(write == Write::kAccumulate ? out + product : product);
}

Normalized ReferenceKernels::RmsNorm(const Tensor& x, const Tensor& gain, double epsilon) const {
  const Tensor wide = Wide(x);
  const Tensor inverse_rms = InverseRms(wide, epsilon);
  return {(wide * inverse_rms * gain).type_as(x), inverse_rms.squeeze(-1)};
}

Tensor ReferenceKernels::RmsNormBackward(const Tensor& gradient, const Tensor& residual_gradient,
                                         const Tensor& x, const Tensor& inverse_rms,
                                         const Tensor& gain, const Tensor& gain_gradient) const {
  const Tensor result =
      NormGradient(Wide(gradient), Wide(x), inverse_rms.unsqueeze(-1), gain, gain_gradient);
  return (residual_gradient.defined() ? result + residual_gradient : result).type_as(x);
}

Heads ReferenceKernels::Rope(const Tensor& qkv, const Rotary& rotary) const {
  const auto turn = [&](const Tensor& head, const Tensor& gain) {
    Tensor x = Wide(head);
    if (gain.defined()) x = x * InverseRms(x, rotary.epsilon) * gain;
    return Rotate(x, rotary.cosine, rotary.sine).type_as(qkv);
  };
  const Heads heads = SplitHeads(qkv);
  return {turn(heads.query, rotary.query_gain), turn(heads.key, rotary.key_gain),
          heads.value.contiguous()};
}

Tensor ReferenceKernels::RopeBackward(const Heads& gradients, const Tensor& qkv,
                                      const Rotary& rotary, const Tensor& query_gain_gradient,
                                      const Tensor& key_gain_gradient) const {
  const auto turn_back = [&](const Tensor& gradient, const Tensor& head, const Tensor& gain,
                             const Tensor& gain_gradient) {
    Tensor result = Rotate(Wide(gradient), rotary.cosine, -rotary.sine);
    if (gain.defined()) {
      const Tensor x = Wide(head);
      result = NormGradient(result, x, InverseRms(x, rotary.epsilon), gain, gain_gradient);
    }
    return result.type_as(qkv);
  };
  const Heads heads = SplitHeads(qkv);
  const Tensor query =
      turn_back(gradients.query, heads.query, rotary.query_gain, query_gain_gradient);
  const Tensor key = turn_back(gradients.key, heads.key, rotary.key_gain, key_gain_gradient);
  return at::cat(
      {query.unflatten(2, {qkv.size(2), -1}), key.unsqueeze(3), gradients.value.unsqueeze(3)}, 3);
}

Routing ReferenceKernels::Route(const Tensor& logits, const RouterOptions& options,
                                const Tensor& chosen) const {
  Routing routing;
  routing.probabilities = logits.softmax(-1);
  routing.log_sum_exp = logits.logsumexp(-1);
  // Unlike topk, a stable sort gives a tie to the lower expert on every device.
  routing.experts = chosen.defined()
                        ? chosen
                        : routing.probabilities.argsort(/*stable=*/true, -1, /*descending=*/true)
                              .narrow(1, 0, options.top_k)
                              .contiguous();
  Tensor weights = routing.probabilities.gather(1, routing.experts);
  if (options.renormalize) weights = weights / weights.sum(-1, /*keepdim=*/true);

  const Tensor choices = routing.experts.flatten();
  const Tensor choice_of_slot = choices.argsort(/*stable=*/true, 0, /*descending=*/false);
  routing.slot_of_choice =
      at::zeros_like(choices)
          .scatter_(0, choice_of_slot, at::arange(choices.size(0), choices.options()))
          .view_as(routing.experts);
  routing.token_of_slot = choice_of_slot.div(options.top_k, "floor");
  routing.weight_of_slot = weights.flatten().index_select(0, choice_of_slot);
  // bincount would wait for the device.
  routing.counts =
      choices.new_zeros({logits.size(1)}).scatter_add_(0, choices, at::ones_like(choices));

  routing.probability_totals = routing.probabilities.sum(0);
  return routing;
}

Tensor ReferenceKernels::RouteBackward(const RoutingGradients& gradients, const Routing& routing,
                                       const RouterOptions& options) const {
  const Tensor& p = routing.probabilities;
  Tensor chosen_gradient = gradients.weight_of_slot.take(routing.slot_of_choice);
  if (options.renormalize) {
    const Tensor chosen = p.gather(1, routing.experts);
    const Tensor total = chosen.sum(-1, /*keepdim=*/true);
    chosen_gradient =
        (chosen_gradient - (chosen_gradient * chosen).sum(-1, /*keepdim=*/true) / total) / total;
  }
  const Tensor dp = at::zeros_like(p).scatter_(1, routing.experts, chosen_gradient) +
                    gradients.probability_totals;
  return p * (dp - (dp * p).sum(-1, /*keepdim=*/true) + gradients.log_sum_exp.unsqueeze(1));
}

Tensor ReferenceKernels::GatherRows(const Tensor& x, const Tensor& index) const {
  return x.index_select(0, index);
}

Tensor ReferenceKernels::SumRows(const Tensor& x, const Tensor& index, const Tensor& base) const {
  // A first row of zeros stands for kNoRow.
  const Tensor sum = at::constant_pad_nd(x, {0, 0, 1, 0})
                         .index_select(0, index.flatten().sub(kNoRow))
                         .view({index.size(0), index.size(1), x.size(1)})
                         .sum(1, /*keepdim=*/false, at::kFloat);
  return (base.defined() ? sum + base : sum).type_as(x);
}

void ReferenceKernels::ScatterAddRows(const Tensor& x, const Tensor& index,
                                      const Tensor& out) const {
  out.add_(at::embedding_dense_backward(Wide(x), index, out.size(0), /*padding_idx=*/-1,
                                        /*scale_grad_by_freq=*/false));
}

Tensor ReferenceKernels::SwiGlu(const Tensor& gate_up, const Tensor& weights) const {
  const std::vector<Tensor> halves = Wide(gate_up).chunk(2, 1);
  return (at::silu(halves[0]) * halves[1] * weights.unsqueeze(1)).type_as(gate_up);
}

SwiGluGradients ReferenceKernels::SwiGluBackward(const Tensor& gradient, const Tensor& gate_up,
                                                 const Tensor& weights) const {
  const std::vector<Tensor> halves = Wide(gate_up).chunk(2, 1);
  const Tensor activated = at::silu(halves[0]);
  const Tensor weighted = gradient * weights.unsqueeze(1);
  const Tensor gate = at::silu_backward(weighted * halves[1], halves[0]);
  return {at::cat({gate, weighted * activated}, 1).type_as(gate_up),
          (gradient * activated * halves[1]).sum(1)};
}

CrossEntropyTerms ReferenceKernels::CrossEntropy(const Tensor& logits,
                                                 const Tensor& targets) const {
  const Tensor inside = targets.clamp(0, logits.size(1) - 1);
  const Tensor target_logit = Wide(logits.gather(1, inside.unsqueeze(1)).squeeze(1));
  return {Wide(logits).logsumexp(1), target_logit.masked_fill(inside != targets, 0)};
}

void ReferenceKernels::CrossEntropyBackward(const Tensor& loss_gradient, const Tensor& logits,
                                            const Tensor& log_sum_exp,
                                            const Tensor& targets) const {
  const Tensor is_target = at::arange(logits.size(1), targets.options()) == targets.unsqueeze(1);
  const Tensor softmax = (logits - log_sum_exp.unsqueeze(1)).exp_();
  logits.copy_(softmax.add_(is_target, -1).mul_(loss_gradient.unsqueeze(1)));
}

Tensor ReferenceKernels::Uniform(const Tensor& keys, int64_t first_column, int64_t count) const {
  const Tensor strides = at::arange(first_column + 1, first_column + count + 1, keys.options()) *
                         static_cast<int64_t>(0x9e3779b97f4a7c15);
  const Tensor starts = Mixed(keys).unsqueeze(1);
  const Tensor result = keys.new_empty({keys.size(0), count}, at::kFloat);
  // The hash's temporaries take 14 times the memory of its result.
  const int64_t rows = std::max<int64_t>(1, (1 << 21) / std::max<int64_t>(count, 1));
  for (int64_t first = 0; first < keys.size(0); first += rows) {
    result.slice(0, first, first + rows)
        .copy_(Mixed(starts.slice(0, first, first + rows) + strides) & 0x7fffff);
  }
  return result.add_(0.5).mul_(0x1p-23);
}

Tensor ReferenceKernels::SumOfSquares(const Tensor& x) const {
  return at::linalg_vector_norm(x, 2, std::nullopt, /*keepdim=*/false, at::kDouble).square();
}

void ReferenceKernels::AdamW(const Tensor& gradient, const AdamWState& state, const Tensor& weights,
                             const AdamWOptions& options) const {
  const Tensor clipped = gradient * options.gradient_scale;
  state.exp_avg.lerp_(clipped, 1 - options.beta1);
  state.exp_avg_sq.mul_(options.beta2).addcmul_(clipped, clipped, 1 - options.beta2);
  const double first_correction = 1 - std::pow(options.beta1, options.update);
  const double second_correction = 1 - std::pow(options.beta2, options.update);
  const Tensor denominator = (state.exp_avg_sq / second_correction).sqrt_().add_(options.epsilon);
  state.master.mul_(1 - options.learning_rate * options.weight_decay)
      .addcdiv_(state.exp_avg, denominator, -options.learning_rate / first_correction);
  if (!weights.is_alias_of(state.master)) weights.copy_(state.master);
}

}  // namespace baton::kernels
