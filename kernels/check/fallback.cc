#include "kernels/check/fallback.h"

#include <algorithm>

namespace baton::kernels {
namespace {

Kernel KernelNamed(std::string_view name) {
  const auto* const found = std::ranges::find(kKernelNames, name);
  TORCH_CHECK(found != kKernelNames.end(), "there is no kernel named ", name);
  return static_cast<Kernel>(found - kKernelNames.begin());
}

}  // namespace

void FallbackKernels::UseReferenceFor(std::string_view kernel) {
  const Kernel named = KernelNamed(kernel);
  if (named != Kernel::kFp8) replaced_.set(static_cast<size_t>(named));
}

const Kernels& FallbackKernels::For(Kernel kernel) const {
  if (replaced_[static_cast<size_t>(kernel)]) return reference_;
  return *fast_;
}

std::string FallbackKernels::Name() const {
  std::string name = fast_->Name();
  const char* separator = "; reference for ";
  constexpr auto kAttention = static_cast<size_t>(Kernel::kAttention);
  for (size_t i = 0; i < kKernelNames.size(); ++i) {
    if (!replaced_[i] || i == kAttention) continue;
    name.append(std::exchange(separator, ", ")).append(kKernelNames[i]);
  }
  if (replaced_[kAttention]) name += "; LibTorch for attention";
  return name;
}

void FallbackKernels::Multiply(const Tensor& a, const Tensor& b, const Tensor& out,
                               Write write) const {
  For(Kernel::kMultiply).Multiply(a, b, out, write);
}

Tensor FallbackKernels::MultiplyGroups(const Tensor& a, const Tensor& b,
                                       const RowGroups& rows) const {
  return For(Kernel::kMultiplyGroups).MultiplyGroups(a, b, rows);
}

void FallbackKernels::ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows,
                                   const Tensor& out, Write write) const {
  For(Kernel::kReduceGroups).ReduceGroups(a, b, rows, out, write);
}

bool FallbackKernels::GathersInProducts() const {
  return For(Kernel::kMultiplyGroups).GathersInProducts() &&
         For(Kernel::kReduceGroups).GathersInProducts();
}

Tensor FallbackKernels::MultiplyGathered(const GatheredRows& a, const Tensor& b,
                                         const RowGroups& rows) const {
  return For(Kernel::kMultiplyGroups).MultiplyGathered(a, b, rows);
}

void FallbackKernels::ReduceGathered(const GatheredRows& a, const GatheredRows& b,
                                     const RowGroups& rows, const Tensor& out, Write write) const {
  For(Kernel::kReduceGroups).ReduceGathered(a, b, rows, out, write);
}

const CausalAttention* FallbackKernels::attention() const {
  return For(Kernel::kAttention).attention();
}

Normalized FallbackKernels::RmsNorm(const Tensor& x, const Tensor& gain, double epsilon) const {
  return For(Kernel::kRmsNorm).RmsNorm(x, gain, epsilon);
}

Tensor FallbackKernels::RmsNormBackward(const Tensor& gradient, const Tensor& residual_gradient,
                                        const Tensor& x, const Tensor& inverse_rms,
                                        const Tensor& gain, const Tensor& gain_gradient) const {
  return For(Kernel::kRmsNormBackward)
      .RmsNormBackward(gradient, residual_gradient, x, inverse_rms, gain, gain_gradient);
}

Heads FallbackKernels::Rope(const Tensor& qkv, const Rotary& rotary) const {
  return For(Kernel::kRope).Rope(qkv, rotary);
}

Tensor FallbackKernels::RopeBackward(const Heads& gradients, const Tensor& qkv,
                                     const Rotary& rotary, const Tensor& query_gain_gradient,
                                     const Tensor& key_gain_gradient) const {
  return For(Kernel::kRopeBackward)
      .RopeBackward(gradients, qkv, rotary, query_gain_gradient, key_gain_gradient);
}

Routing FallbackKernels::Route(const Tensor& logits, const RouterOptions& options,
                               const Tensor& chosen) const {
  return For(Kernel::kRoute).Route(logits, options, chosen);
}

Tensor FallbackKernels::RouteBackward(const RoutingGradients& gradients, const Routing& routing,
                                      const RouterOptions& options) const {
  return For(Kernel::kRouteBackward).RouteBackward(gradients, routing, options);
}

Tensor FallbackKernels::GatherRows(const Tensor& x, const Tensor& index) const {
  return For(Kernel::kGatherRows).GatherRows(x, index);
}

Tensor FallbackKernels::SumRows(const Tensor& x, const Tensor& index, const Tensor& base) const {
  return For(Kernel::kSumRows).SumRows(x, index, base);
}

void FallbackKernels::ScatterAddRows(const Tensor& x, const Tensor& index,
                                     const Tensor& out) const {
  For(Kernel::kScatterAddRows).ScatterAddRows(x, index, out);
}

Tensor FallbackKernels::SwiGlu(const Tensor& gate_up, const Tensor& weights) const {
  return For(Kernel::kSwiGlu).SwiGlu(gate_up, weights);
}

SwiGluGradients FallbackKernels::SwiGluBackward(const Tensor& gradient, const Tensor& gate_up,
                                                const Tensor& weights) const {
  return For(Kernel::kSwiGluBackward).SwiGluBackward(gradient, gate_up, weights);
}

CrossEntropyTerms FallbackKernels::CrossEntropy(const Tensor& logits, const Tensor& targets) const {
  return For(Kernel::kCrossEntropy).CrossEntropy(logits, targets);
}

void FallbackKernels::CrossEntropyBackward(const Tensor& loss_gradient, const Tensor& logits,
                                           const Tensor& log_sum_exp, const Tensor& targets) const {
  For(Kernel::kCrossEntropyBackward)
      .CrossEntropyBackward(loss_gradient, logits, log_sum_exp, targets);
}

Tensor FallbackKernels::Uniform(const Tensor& keys, int64_t first_column, int64_t count) const {
  return For(Kernel::kUniform).Uniform(keys, first_column, count);
}

Tensor FallbackKernels::SumOfSquares(const Tensor& x) const {
  return For(Kernel::kSumOfSquares).SumOfSquares(x);
}

void FallbackKernels::AdamW(const Tensor& gradient, const AdamWState& state, const Tensor& weights,
                            const AdamWOptions& options) const {
  For(Kernel::kAdamW).AdamW(gradient, state, weights, options);
}

void FallbackFp8Kernels::UseReferenceFor(std::string_view kernel) {
  if (KernelNamed(kernel) == Kernel::kFp8) in_use_ = reference_.get();
}

std::string FallbackFp8Kernels::Name() const { return in_use_->Name(); }

fp8::Quantized FallbackFp8Kernels::Quantize(const Tensor& x, const fp8::Rule& rule) const {
  return in_use_->Quantize(x, rule);
}

fp8::Quantized FallbackFp8Kernels::Transpose(const fp8::Quantized& x) const {
  return in_use_->Transpose(x);
}

fp8::Quantized FallbackFp8Kernels::QuantizeByGroup(const Tensor& x, const RowGroups& rows,
                                                   const fp8::Rule& rule) const {
  return in_use_->QuantizeByGroup(x, rows, rule);
}

void FallbackFp8Kernels::Multiply(const fp8::Quantized& a, const fp8::Quantized& b,
                                  const Tensor& out, Write write) const {
  in_use_->Multiply(a, b, out, write);
}

void FallbackFp8Kernels::MultiplyGroups(const fp8::Quantized& a, const fp8::Quantized& b,
                                        const RowGroups& rows, const Tensor& out) const {
  in_use_->MultiplyGroups(a, b, rows, out);
}

void FallbackFp8Kernels::ReduceGroups(const fp8::Quantized& a, const fp8::Quantized& b,
                                      const RowGroups& rows, const Tensor& out, Write write) const {
  in_use_->ReduceGroups(a, b, rows, out, write);
}

}  // namespace baton::kernels
