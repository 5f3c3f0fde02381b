#ifndef BATON_KERNELS_CPU_CPU_KERNELS_H_
#define BATON_KERNELS_CPU_CPU_KERNELS_H_

#include <string>

#include "kernels/cpu/attention.h"
#include "kernels/cpu/isa.h"
#include "kernels/kernels.h"

namespace baton::kernels::cpu {

// Vectorised and threaded. A result depends on the instruction set, never on the thread count.
class CpuKernels final : public Kernels {
 public:
  explicit CpuKernels(Isa isa = BestIsa()) : isa_(isa), attention_(isa) {}

  std::string Name() const override { return std::string("fused, ") + IsaName(isa_); }
  void Multiply(const Tensor& a, const Tensor& b, const Tensor& out, Write write) const override;
  Tensor MultiplyGroups(const Tensor& a, const Tensor& b, const RowGroups& rows) const override;
  void ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows, const Tensor& out,
                    Write write) const override;
  bool GathersInProducts() const override { return true; }
  Tensor MultiplyGathered(const GatheredRows& a, const Tensor& b,
                          const RowGroups& rows) const override;
  void ReduceGathered(const GatheredRows& a, const GatheredRows& b, const RowGroups& rows,
                      const Tensor& out, Write write) const override;
  const CausalAttention* attention() const override { return &attention_; }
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

 private:
  const Isa isa_;
  const CpuAttention attention_;
};

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_CPU_KERNELS_H_
