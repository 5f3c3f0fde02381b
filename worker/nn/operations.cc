#include "worker/nn/operations.h"

#include <utility>

namespace baton::nn {
namespace {

Tensor Gather(const Tensor& rows, const comm::Communicator& group) {
  Tensor all = rows.new_empty({rows.size(0) * group.size(), rows.size(1)});
  group.OwnPart(all).copy_(rows);
  group.AllGather(all).Wait();
  return all;
}

Tensor Scatter(const Tensor& all, const comm::Communicator& group) {
  group.ReduceScatter(all).Wait();
  // A view would keep the other ranks' rows alive.
  return group.OwnPart(all).clone();
}

}  // namespace

void Operations::WithWeightGradients(std::function<void()> action) {
  if (defer_) {
    deferred_.push_back(std::move(action));
  } else {
    action();
  }
}

void Operations::ComputeWeightGradients() {
  for (auto& compute : deferred_) std::exchange(compute, nullptr)();
  deferred_.clear();
}

Tensor Operations::Embed(const Tensor& tokens, Parameter& table) {
  const int64_t rows = table.weight.size(0);
  const Tensor wanted = tokens.sub(table.box.offsets[0]);
  const Tensor index = wanted.clamp(0, rows - 1);
  const Tensor output = Differentiable(
      {}, {kernels_.GatherRows(table.weight, index)}, [=, this, &table](const Tensors& gradients) {
        kernels_.ScatterAddRows(Plain(gradients[0]), index, table.GradientToAddTo());
        return Tensors{};
      })[0];
  return rows == table.declaration.shape[0] ? output
                                            : output.masked_fill(wanted.ne(index).unsqueeze(1), 0);
}

Tensor Operations::AllGather(const Tensor& x, const comm::Communicator& group) {
  if (!group.connected()) return x;
  return Differentiable({x}, {Gather(Plain(x), group)}, [&group](const Tensors& gradients) {
    return Tensors{Scatter(Plain(gradients[0]), group)};
  })[0];
}

Tensor Operations::ReduceScatter(const Tensor& x, const comm::Communicator& group) {
  if (!group.connected()) return x;
  return Differentiable({x}, {Scatter(Plain(x), group)}, [&group](const Tensors& gradients) {
    return Tensors{Gather(Plain(gradients[0]), group)};
  })[0];
}

Operations::Branch Operations::RmsNorm(const Tensor& x, Parameter& gain, double epsilon) {
  const Tensor input = Plain(x);
  const auto [output, inverse_rms] = kernels_.RmsNorm(input, gain.weight, epsilon);
  const Tensors outputs =
      Differentiable({x}, {output, input}, [=, this, &gain](const Tensors& gradients) {
        return Tensors{kernels_.RmsNormBackward(Plain(gradients[0]), Plain(gradients[1]), input,
                                                inverse_rms, gain.weight, gain.GradientToAddTo())};
      });
  return {outputs[0], outputs[1]};
}

kernels::Heads Operations::Rope(const Tensor& qkv, kernels::Rotary rotary, Parameter* query_gain,
                                Parameter* key_gain) {
  if (query_gain != nullptr) {
    rotary.query_gain = query_gain->weight;
    rotary.key_gain = key_gain->weight;
  }
  Tensor input = Plain(qkv);
  const kernels::Heads heads = kernels_.Rope(input, rotary);
  if (query_gain == nullptr) input = input.new_empty({}).expand(input.sizes());
  const Tensors outputs = Differentiable(
      {qkv}, {heads.query, heads.key, heads.value}, [=, this](const Tensors& gradients) {
        const auto gradient_of = [](Parameter* gain) {
          return gain == nullptr ? Tensor() : gain->GradientToAddTo();
        };
        return Tensors{
            kernels_.RopeBackward({Plain(gradients[0]), Plain(gradients[1]), Plain(gradients[2])},
                                  input, rotary, gradient_of(query_gain), gradient_of(key_gain))};
      });
  return {outputs[0], outputs[1], outputs[2]};
}

kernels::Routing Operations::Route(const Tensor& logits, const kernels::RouterOptions& options,
                                   const Tensor& chosen) {
  kernels::Routing routing = kernels_.Route(Plain(logits), options, chosen);
  const Tensors outputs = Differentiable(
      {logits}, {routing.weight_of_slot, routing.probability_totals, routing.log_sum_exp},
      [=, this](const Tensors& gradients) {
        // A loss term that is switched off leaves its input without a gradient.
        const auto or_zeros = [](const Tensor& gradient, const Tensor& output) {
          return gradient.defined() ? Plain(gradient) : output.new_zeros(output.sizes());
        };
        return Tensors{kernels_.RouteBackward(
            {Plain(gradients[0]), or_zeros(gradients[1], routing.probability_totals),
             or_zeros(gradients[2], routing.log_sum_exp)},
            routing, options)};
      });
  routing.weight_of_slot = outputs[0];
  routing.probability_totals = outputs[1];
  routing.log_sum_exp = outputs[2];
  return routing;
}

Tensor Operations::Permute(const Tensor& x, const Permutation& permutation) {
  if (!permutation.moves()) return x;
  const Tensor output = kernels_.GatherRows(Plain(x), permutation.source);
  return Differentiable({x}, {output}, [=, this](const Tensors& gradients) {
    return Tensors{kernels_.SumRows(Plain(gradients[0]), permutation.destinations, {})};
  })[0];
}

Tensor Operations::Combine(const Tensor& x, const Permutation& permutation, const Tensor& base) {
  const Tensor output = kernels_.SumRows(Plain(x), permutation.destinations, Plain(base));
  return Differentiable({x, base}, {output}, [=, this](const Tensors& gradients) {
    return Tensors{kernels_.GatherRows(Plain(gradients[0]), permutation.source), gradients[0]};
  })[0];
}

Operand Operations::SwiGlu(const Tensor& gate_up, const Tensor& weights) {
  const Tensor input = Plain(gate_up);
  const Tensor scales = Plain(weights);
  const auto make = [=, this] { return kernels_.SwiGlu(input, scales); };
  const auto backward = [=, this](const Tensors& gradients) {
    const kernels::SwiGluGradients result =
        kernels_.SwiGluBackward(Plain(gradients[0]), input, scales);
    return Tensors{result.gate_up, result.weights};
  };
  return {Differentiable({gate_up, weights}, {make()}, backward)[0], make};
}

Tensor Operations::Dropout(const Tensor& x, double rate, const Tensor& keys,
                           int64_t first_column) const {
  const Tensor dropped = kernels_.Uniform(keys.contiguous(), first_column, x.size(1)).lt(rate);
  return x.mul(1 / (1 - rate)).masked_fill_(dropped, 0);
}

}  // namespace baton::nn
