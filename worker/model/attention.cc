#include "worker/model/attention.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>

#include <utility>

namespace baton::model {

using nn::Operations;
using nn::Tensor;
using spec::Role;

kernels::Rotary MakeRotary(const v1::Model& model, int64_t sequence_length, at::Device device) {
  // In fp32, since published models were trained with that rounding of the angles.
  const Tensor exponents = at::arange(0, model.head_dim(), 2, at::kFloat).div(model.head_dim());
  const Tensor frequencies = at::pow(model.rope_theta(), exponents).reciprocal();
  const Tensor angles = at::arange(sequence_length, at::kFloat).outer(frequencies);
  return {angles.cos().to(device), angles.sin().to(device), {}, {}, model.norm_epsilon()};
}

Attention::Attention(int layer, nn::ParameterStore& parameters, kernels::Rotary rotary,
                     const comm::Communicator& tensor_group)
    : rotary_(std::move(rotary)),
      tensor_group_(tensor_group),
      norm_(*parameters.Find(Role::kAttentionNorm, layer)),
      qkv_(*parameters.Find(Role::kQueryKeyValue, layer)),
      query_norm_(parameters.Find(Role::kQueryNorm, layer)),
      key_norm_(parameters.Find(Role::kKeyNorm, layer)),
      output_(*parameters.Find(Role::kAttentionOutput, layer)) {}

Tensor Attention::operator()(nn::Operations& operations, const Tensor& x) const {
  const int64_t sequence = rotary_.cosine.size(0);
  const at::IntArrayRef shape = qkv_.weight.sizes();
  const auto [normalized, residual] = operations.RmsNorm(x, norm_, rotary_.epsilon);
  // [batch, sequence, kv_heads, queries_per_kv_head + 2, head_dim]
  const Tensor qkv = operations.Linear(Operations::AllGather(normalized, tensor_group_), qkv_)
                         .view({-1, sequence, shape[0], shape[1], shape[2]});
  const Tensor attended =
      Operations::CausalAttention(operations.Rope(qkv, rotary_, query_norm_, key_norm_));
  return residual.add(
      Operations::ReduceScatter(operations.Linear(attended, output_), tensor_group_));
}

}  // namespace baton::model
