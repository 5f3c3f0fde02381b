#ifndef BATON_KERNELS_REFERENCE_H_
#define BATON_KERNELS_REFERENCE_H_

#include <string>

#include "kernels/kernels.h"

namespace baton::kernels {

// Each operation in a few lines of ATen, for any device. The fast kernels are tested against it.
class ReferenceKernels : public Kernels {
 public:
  std::string Name() const override;
  void Multiply(const Tensor& a, const Tensor& b, const Tensor& out, Write write) const override;
  Normalized RmsNorm(const Tensor& x, const Tensor& gain, double epsilon) const override;
  Tensor RmsNormBackward(const Tensor& gradient, const Tensor& residual_gradient, const Tensor& x,
                         const Tensor& inverse_rms, const Tensor& gain,
                         const Tensor& gain_gradient) const override;
  Heads Rope(const Tensor& qkv, const Rotary& rotary) const override;
  Tensor RopeBackward(const Heads& gradients, const Tensor& qkv, const Rotary& rotary,
                      const Tensor& query_gain_gradient,
                      const Tensor& key_gain_gradient) const override;
  Routing Route(const Tensor& logits, const RouterOptions& options,
                const Tensor& chosen) const override;
  Tensor RouteBackward(const RoutingGradients& gradients, const Routing& routing,
                       const RouterOptions& options) const override;
  Tensor GatherRows(const Tensor& x, const Tensor& index) const override;
  Tensor SumRows(const Tensor& x, const Tensor& index, const Tensor& base) const override;
  void ScatterAddRows(const Tensor& x, const Tensor& index, const Tensor& out) const override;
  Tensor SwiGlu(const Tensor& gate_up, const Tensor& weights) const override;
  SwiGluGradients SwiGluBackward(const Tensor& gradient, const Tensor& gate_up,
                                 const Tensor& weights) const override;
  CrossEntropyTerms CrossEntropy(const Tensor& logits, const Tensor& targets) const override;
  void CrossEntropyBackward(const Tensor& loss_gradient, const Tensor& logits,
                            const Tensor& log_sum_exp, const Tensor& targets) const override;
  Tensor Uniform(const Tensor& keys, int64_t first_column, int64_t count) const override;
  Tensor SumOfSquares(const Tensor& x) const override;
  void AdamW(const Tensor& gradient, const AdamWState& state, const Tensor& weights,
             const AdamWOptions& options) const override;
};

}  // namespace baton::kernels

#endif  // BATON_KERNELS_REFERENCE_H_
