#include "kernels/reference_attention.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/bucketize.h>

#include <limits>

namespace baton::kernels {
namespace {

// fp32 [batch, query heads, sequence, size]
Tensor ByHead(const Tensor& x, const Heads& heads) {
  return x.to(at::kFloat).repeat_interleave(heads.query.size(2) / x.size(2), 2).transpose(1, 2);
}

// The gradient of that.
Tensor Like(const Tensor& x, const Tensor& by_head) {
  return by_head.transpose(1, 2).unflatten(2, {x.size(2), -1}).sum(3).type_as(x).contiguous();
}

Tensor Scores(const Heads& heads, const CausalAttention::Options& options) {
  const Tensor& query = heads.query;
  const Tensor tokens = at::arange(query.size(0) * query.size(1), query.options().dtype(at::kInt))
                            .view({query.size(0), 1, query.size(1)});
  const Tensor document =
      options.starts.defined()
          ? at::bucketize(tokens, options.starts, /*out_int32=*/true, /*right=*/true)
          : tokens.mul(0);
  return ByHead(query, heads)
      .matmul(ByHead(heads.key, heads).mT())
      .mul(options.scale)
      .where(document.unsqueeze(3).eq(document.unsqueeze(2)).tril(),
             -std::numeric_limits<float>::infinity());
}

}  // namespace

CausalAttention::Result ReferenceAttention::Attend(const Heads& heads,
                                                   const Options& options) const {
  const Tensor scores = Scores(heads, options);
  return {Like(heads.query, scores.softmax(3).matmul(ByHead(heads.value, heads))),
          scores.logsumexp(3)};
}

Heads ReferenceAttention::AttendBackward(const Tensor& gradient, const Heads& heads,
                                         const Tensor& log_sum_exp, const Options& options) const {
  const Tensor probabilities = Scores(heads, options).sub(log_sum_exp.unsqueeze(3)).exp();
  const Tensor of_output = ByHead(gradient, heads);
  const Tensor terms = probabilities.mul(of_output.matmul(ByHead(heads.value, heads).mT()));
  const Tensor of_scores =
      terms.sub(probabilities.mul(terms.sum(3, /*keepdim=*/true))).mul(options.scale);
  return {Like(heads.query, of_scores.matmul(ByHead(heads.key, heads))),
          Like(heads.key, of_scores.mT().matmul(ByHead(heads.query, heads))),
          Like(heads.value, probabilities.mT().matmul(of_output))};
}

}  // namespace baton::kernels
