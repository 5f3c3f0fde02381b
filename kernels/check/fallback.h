#ifndef BATON_KERNELS_CHECK_FALLBACK_H_
#define BATON_KERNELS_CHECK_FALLBACK_H_

#include <bitset>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "kernels/check/names.h"
#include "kernels/fp8/fp8_kernels.h"
#include "kernels/reference.h"

// UseReferenceFor takes any of kKernelNames, ignores those of the other class, and throws on any
// other name. Call it before any other thread uses the kernels.

namespace baton::kernels {

// The fast kernels, except for those that the reference has replaced.
class FallbackKernels : public Kernels {
 public:
  explicit FallbackKernels(std::unique_ptr<Kernels> fast) : fast_(std::move(fast)) {}

  void UseReferenceFor(std::string_view kernel);

  // The fast kernels' name, and what has been replaced.
  std::string Name() const override;
  void Multiply(const Tensor& a, const Tensor& b, const Tensor& out, Write write) const override;
  Tensor MultiplyGroups(const Tensor& a, const Tensor& b, const RowGroups& rows) const override;
  void ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows, const Tensor& out,
                    Write write) const override;
  bool GathersInProducts() const override;
  Tensor MultiplyGathered(const GatheredRows& a, const Tensor& b,
                          const RowGroups& rows) const override;
  void ReduceGathered(const GatheredRows& a, const GatheredRows& b, const RowGroups& rows,
                      const Tensor& out, Write write) const override;
  const CausalAttention* attention() const override;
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
  const Kernels& For(Kernel kernel) const;

  std::unique_ptr<Kernels> fast_;
  ReferenceKernels reference_;
  std::bitset<kKernelNames.size()> replaced_;
};

// One side cannot read the other's Quantized, so the reference replaces all methods or none, and
// what was quantized before that is of no use after.
class FallbackFp8Kernels : public fp8::Fp8Kernels {
 public:
  FallbackFp8Kernels(std::unique_ptr<fp8::Fp8Kernels> fast,
                     std::unique_ptr<fp8::Fp8Kernels> reference)
      : fast_(std::move(fast)), reference_(std::move(reference)), in_use_(fast_.get()) {}

  void UseReferenceFor(std::string_view kernel);

  // That of the side in use.
  std::string Name() const override;
  fp8::Quantized Quantize(const Tensor& x, const fp8::Rule& rule) const override;
  fp8::Quantized Transpose(const fp8::Quantized& x) const override;
  fp8::Quantized QuantizeByGroup(const Tensor& x, const RowGroups& rows,
                                 const fp8::Rule& rule) const override;
  void Multiply(const fp8::Quantized& a, const fp8::Quantized& b, const Tensor& out,
                Write write) const override;
  void MultiplyGroups(const fp8::Quantized& a, const fp8::Quantized& b, const RowGroups& rows,
                      const Tensor& out) const override;
  void ReduceGroups(const fp8::Quantized& a, const fp8::Quantized& b, const RowGroups& rows,
                    const Tensor& out, Write write) const override;

 private:
  std::unique_ptr<fp8::Fp8Kernels> fast_;
  std::unique_ptr<fp8::Fp8Kernels> reference_;
  const fp8::Fp8Kernels* in_use_;
};

}  // namespace baton::kernels

#endif  // BATON_KERNELS_CHECK_FALLBACK_H_
