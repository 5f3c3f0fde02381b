#include "kernels/check/check.h"

#include <ATen/CPUGeneratorImpl.h>

#include <limits>
#include <memory>
#include <stdexcept>
#include <string>

#include "gtest/gtest.h"
#include "kernels/check/fallback.h"
#include "kernels/cpu/cpu_kernels.h"

namespace baton::kernels {
namespace {

// The CPU's kernels, wrong only on gathered rows.
class FaultyGathers final : public FallbackKernels {
 public:
  explicit FaultyGathers(bool used)
      : FallbackKernels(std::make_unique<cpu::CpuKernels>()), used_(used) {}

  bool GathersInProducts() const override { return used_; }
  Tensor MultiplyGathered(const GatheredRows& a, const Tensor& b,
                          const RowGroups& rows) const override {
    return FallbackKernels::MultiplyGathered(a, b, rows).mul_(1.001);
  }
  void ReduceGathered(const GatheredRows& a, const GatheredRows& b, const RowGroups& rows,
                      const Tensor& out, Write write) const override {
    FallbackKernels::ReduceGathered(a, b, rows, out, write);
    out.mul_(1.001);
  }

 private:
  const bool used_;
};

TEST(CheckTest, TriesGatheredRowsOnlyWhereTrainingUsesThem) {
  const std::vector<Mismatch> found = Check(FaultyGathers(true), at::kFloat);
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].kernel, NameOf(Kernel::kMultiplyGroups));
  EXPECT_EQ(found[1].kernel, NameOf(Kernel::kReduceGroups));
  EXPECT_TRUE(Check(FaultyGathers(false), at::kFloat).empty());
}

enum class Fault { kSlightlyWrong, kNan, kThrows };

// The CPU's kernels, of which one spoils a result.
class FaultyKernels final : public FallbackKernels, private CausalAttention {
 public:
  FaultyKernels(Kernel faulty, Fault fault)
      : FallbackKernels(std::make_unique<cpu::CpuKernels>()), faulty_(faulty), fault_(fault) {}

  // Counts the calls of the faulty kernel, and those of the others.
  int faulty_calls() const { return faulty_calls_; }
  int sound_calls() const { return sound_calls_; }

  void Multiply(const Tensor& a, const Tensor& b, const Tensor& out, Write write) const override {
    Base::Multiply(a, b, out, write);
    Spoil(Kernel::kMultiply, out);
  }
  Tensor MultiplyGroups(const Tensor& a, const Tensor& b, const RowGroups& rows) const override {
    return Spoil(Kernel::kMultiplyGroups, Base::MultiplyGroups(a, b, rows));
  }
  void ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows, const Tensor& out,
                    Write write) const override {
    Base::ReduceGroups(a, b, rows, out, write);
    Spoil(Kernel::kReduceGroups, out);
  }
  Normalized RmsNorm(const Tensor& x, const Tensor& gain, double epsilon) const override {
    Normalized result = Base::RmsNorm(x, gain, epsilon);
    Spoil(Kernel::kRmsNorm, result.output);
    return result;
  }
  Tensor RmsNormBackward(const Tensor& gradient, const Tensor& residual, const Tensor& x,
                         const Tensor& inverse_rms, const Tensor& gain,
                         const Tensor& gain_gradient) const override {
    Tensor result = Base::RmsNormBackward(gradient, residual, x, inverse_rms, gain, gain_gradient);
    Spoil(Kernel::kRmsNormBackward, gain_gradient);
    return result;
  }
  Heads Rope(const Tensor& qkv, const Rotary& rotary) const override {
    Heads heads = Base::Rope(qkv, rotary);
    Spoil(Kernel::kRope, heads.key);
    return heads;
  }
  Tensor RopeBackward(const Heads& gradients, const Tensor& qkv, const Rotary& rotary,
                      const Tensor& query_gain, const Tensor& key_gain) const override {
    return Spoil(Kernel::kRopeBackward,
                 Base::RopeBackward(gradients, qkv, rotary, query_gain, key_gain));
  }
  Routing Route(const Tensor& logits, const RouterOptions& options,
                const Tensor& chosen) const override {
    Routing routing = Base::Route(logits, options, chosen);
    Spoil(Kernel::kRoute, routing.weight_of_slot);
    return routing;
  }
  Tensor RouteBackward(const RoutingGradients& gradients, const Routing& routing,
                       const RouterOptions& options) const override {
    return Spoil(Kernel::kRouteBackward, Base::RouteBackward(gradients, routing, options));
  }
  Tensor GatherRows(const Tensor& x, const Tensor& index) const override {
    return Spoil(Kernel::kGatherRows, Base::GatherRows(x, index));
  }
  Tensor SumRows(const Tensor& x, const Tensor& index, const Tensor& base) const override {
    return Spoil(Kernel::kSumRows, Base::SumRows(x, index, base));
  }
  void ScatterAddRows(const Tensor& x, const Tensor& index, const Tensor& out) const override {
    Base::ScatterAddRows(x, index, out);
    Spoil(Kernel::kScatterAddRows, out);
  }
  Tensor SwiGlu(const Tensor& gate_up, const Tensor& weights) const override {
    return Spoil(Kernel::kSwiGlu, Base::SwiGlu(gate_up, weights));
  }
  SwiGluGradients SwiGluBackward(const Tensor& gradient, const Tensor& gate_up,
                                 const Tensor& weights) const override {
    SwiGluGradients result = Base::SwiGluBackward(gradient, gate_up, weights);
    Spoil(Kernel::kSwiGluBackward, result.weights);
    return result;
  }
  CrossEntropyTerms CrossEntropy(const Tensor& logits, const Tensor& targets) const override {
    CrossEntropyTerms terms = Base::CrossEntropy(logits, targets);
    Spoil(Kernel::kCrossEntropy, terms.log_sum_exp);
    return terms;
  }
  void CrossEntropyBackward(const Tensor& gradient, const Tensor& logits, const Tensor& log_sum_exp,
                            const Tensor& targets) const override {
    Base::CrossEntropyBackward(gradient, logits, log_sum_exp, targets);
    Spoil(Kernel::kCrossEntropyBackward, logits);
  }
  Tensor Uniform(const Tensor& keys, int64_t first_column, int64_t count) const override {
    return Spoil(Kernel::kUniform, Base::Uniform(keys, first_column, count));
  }
  Tensor SumOfSquares(const Tensor& x) const override {
    return Spoil(Kernel::kSumOfSquares, Base::SumOfSquares(x));
  }
  void AdamW(const Tensor& gradient, const AdamWState& state, const Tensor& weights,
             const AdamWOptions& options) const override {
    Base::AdamW(gradient, state, weights, options);
    Spoil(Kernel::kAdamW, state.exp_avg_sq);
  }
  const CausalAttention* attention() const override { return this; }

 private:
  using Base = FallbackKernels;

  Result Attend(const Heads& heads, const Options& options) const override {
    return Base::attention()->Attend(heads, options);
  }
  Heads AttendBackward(const Tensor& gradient, const Heads& heads, const Tensor& log_sum_exp,
                       const Options& options) const override {
    Heads gradients = Base::attention()->AttendBackward(gradient, heads, log_sum_exp, options);
    Spoil(Kernel::kAttention, gradients.key);
    return gradients;
  }

  Tensor Spoil(Kernel kernel, Tensor result) const {
    ++(kernel == faulty_ ? faulty_calls_ : sound_calls_);
    if (kernel != faulty_ || result.numel() == 0) return result;
    switch (fault_) {
      case Fault::kSlightlyWrong:
        result.mul_(1.001);
        break;
      case Fault::kNan:
        result.view(-1)[-1].fill_(std::numeric_limits<float>::quiet_NaN());
        break;
      case Fault::kThrows:
        throw std::runtime_error("no kernel image\nand a backtrace");
    }
    return result;
  }

  const Kernel faulty_;
  const Fault fault_;
  mutable int faulty_calls_ = 0;
  mutable int sound_calls_ = 0;
};

std::string Describe(const std::vector<Mismatch>& mismatches) {
  std::string text;
  for (const auto& [kernel, reason] : mismatches) text += c10::str(kernel, ": ", reason, "\n");
  return text;
}

TEST(CheckTest, PassesEveryInstructionSetAndDtype) {
  for (const cpu::Isa isa : {cpu::Isa::kSse2, cpu::Isa::kAvx2, cpu::Isa::kAvx512}) {
    if (isa > cpu::BestIsa()) continue;
    for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16, at::kHalf}) {
      EXPECT_EQ(Describe(Check(cpu::CpuKernels(isa), dtype)), "") << cpu::IsaName(isa) << dtype;
    }
  }
}

TEST(CheckTest, LeavesTheGlobalGeneratorAlone) {
  const Tensor before = at::detail::getDefaultCPUGenerator().get_state();
  Check(cpu::CpuKernels(), at::kFloat);
  EXPECT_TRUE(at::detail::getDefaultCPUGenerator().get_state().equal(before));
}

TEST(CheckTest, NamesEachFaultyKernelAndNoOther) {
  for (size_t i = 0; i < static_cast<size_t>(Kernel::kFp8); ++i) {
    for (const Fault fault : {Fault::kSlightlyWrong, Fault::kNan, Fault::kThrows}) {
      SCOPED_TRACE(c10::str(kKernelNames[i], " with fault ", static_cast<int>(fault)));
      const auto mismatches = Check(FaultyKernels(static_cast<Kernel>(i), fault),
                                    fault == Fault::kNan ? at::kBFloat16 : at::kFloat);
      ASSERT_EQ(mismatches.size(), 1) << Describe(mismatches);
      EXPECT_EQ(mismatches[0].kernel, kKernelNames[i]);
      if (fault == Fault::kThrows) {
        EXPECT_EQ(mismatches[0].reason, "it threw: no kernel image");
      } else {
        EXPECT_NE(mismatches[0].reason.find("where the reference has"), std::string::npos);
      }
    }
  }
}

TEST(FallbackKernelsTest, ReplacesOnlyTheNamedKernel) {
  for (size_t i = 0; i < static_cast<size_t>(Kernel::kFp8); ++i) {
    SCOPED_TRACE(kKernelNames[i]);
    const FaultyKernels alone(static_cast<Kernel>(i), Fault::kSlightlyWrong);
    Check(alone, at::kFloat);

    auto faulty = std::make_unique<FaultyKernels>(static_cast<Kernel>(i), Fault::kSlightlyWrong);
    const FaultyKernels& wrapped = *faulty;
    FallbackKernels kernels(std::move(faulty));
    kernels.UseReferenceFor(kKernelNames[i]);
    EXPECT_EQ(Describe(Check(kernels, at::kFloat)), "");
    EXPECT_EQ(wrapped.faulty_calls(), 0);
    EXPECT_EQ(wrapped.sound_calls(), alone.sound_calls());
  }
}

TEST(FallbackKernelsTest, NamesWhatItReplaced) {
  FallbackKernels kernels(std::make_unique<cpu::CpuKernels>());
  const std::string fast = cpu::CpuKernels().Name();
  kernels.UseReferenceFor("fp8");
  EXPECT_EQ(kernels.Name(), fast);
  for (const char* name : {"swiglu", "rope", "swiglu"}) kernels.UseReferenceFor(name);
  EXPECT_EQ(kernels.Name(), fast + "; reference for rope, swiglu");
  EXPECT_THROW(kernels.UseReferenceFor("softmax"), c10::Error);
}

}  // namespace
}  // namespace baton::kernels
