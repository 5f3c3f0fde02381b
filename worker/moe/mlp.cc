#include "worker/moe/mlp.h"

#include <ATen/ops/gelu.h>

namespace baton::moe {

using nn::Operations;
using nn::Tensor;

nn::Operand Activate(Operations& operations, v1::Activation activation, const Tensor& gate_up,
                     const Tensor& weights) {
  Tensor result;
  switch (activation) {
    case v1::ACTIVATION_RELU:
      result = gate_up.relu();
      break;
    case v1::ACTIVATION_GELU:
      result = at::gelu(gate_up);
      break;
    case v1::ACTIVATION_GEGLU: {
      const nn::Tensors halves = gate_up.chunk(2, 1);
      result = at::gelu(halves[0], "tanh").mul(halves[1]);
      break;
    }
    default:
      return operations.SwiGlu(
          gate_up, weights.defined() ? weights : gate_up.new_ones({gate_up.size(0)}, at::kFloat));
  }
  return weights.defined() ? result.mul(weights.unsqueeze(1)).type_as(gate_up) : result;
}

Tensor DenseMlp::operator()(Operations& operations, const Tensor& x,
                            const nn::TokenRows& rows) const {
  nn::Operand hidden =
      Activate(operations, activation_,
               operations.Linear(Operations::AllGather(x, rows.tensor_group), gate_up_), {});
  if (rows.InTraining(dropout_) > 0) {
    hidden = operations.Dropout(hidden.value, dropout_, rows.Keys(site_), down_.box.offsets[1]);
  }
  return Operations::ReduceScatter(operations.Linear(hidden, down_), rows.tensor_group);
}

}  // namespace baton::moe
