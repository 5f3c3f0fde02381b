// fp16 and 8-bit floats in whole training steps.

#include <cmath>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/testing.h"
#include "worker/engine/experiment.h"
#include "worker/engine/gpu_products.h"
#include "worker/engine/one_rank.h"
#include "worker/engine/self_check.h"

namespace baton::engine {
namespace {

using nn::Tensor;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Pair;

// Rounding may flip a near tie between experts, which choosing all of them rules out.
Experiment AllExperts() { return Experiment().With("model { moe { top_k: 4 } }"); }

Experiment Fp16(const Experiment& experiment, double scale, int growth_interval = 0) {
  return experiment.With(absl::StrCat("precision { dtype: DTYPE_FP16 loss_scale { initial: ", scale,
                                      " minimum: 1 growth_interval: ", growth_interval, " } }"));
}

Experiment Fp8(const Experiment& experiment, std::string_view settings) {
  return experiment.With("precision { fp8 { experts: true } }")
      .With(absl::StrCat("precision { fp8 { ", settings, " } }"));
}

constexpr std::string_view kTensorwise = "recipe: FP8_RECIPE_TENSORWISE format: FP8_FORMAT_HYBRID";
constexpr std::string_view kMxfp8 = "recipe: FP8_RECIPE_MXFP8";
constexpr std::string_view kRecipes[] = {kDelayed,
                                         kTensorwise,
                                         kBlockwise,
                                         kMxfp8,
                                         "recipe: FP8_RECIPE_MXFP8_32X32",
                                         "recipe: FP8_RECIPE_TENSORWISE format: FP8_FORMAT_HIF8"};
constexpr std::string_view kReuse = "reuse_quantized_weights: true";

using PrecisionTest = OnEachDevice;

TEST_P(PrecisionTest, Fp16StaysCloseToFp32AtAnyLossScale) {
  const Experiment gpt = AllExperts().With("model { mtp { depth: 1 loss_coeff: 0.3 } }");
  const Observation expected = Observe(gpt);
  ExpectSame(ObserveOnDevice(Fp16(gpt, 4096)), expected, /*tolerance=*/0.02);
  ExpectSame(ObserveOnDevice(Fp16(gpt, 64).On(2, 2, 3).With(kTensor)), expected, 0.02);
  const Experiment t5 = AllExperts().AsT5().With("model { activation: ACTIVATION_GELU }");
  ExpectSame(
      ObserveOnDevice(Fp16(t5, 64).With(kSchedules[0]).With("parallelism { encoder_stages: 1 }")),
      Observe(t5), 0.05);
}

TEST_P(PrecisionTest, TheLossScaleCoversTheRoutersLosses) {
  // Without targets these are the only losses, and unscaled their gradients are too small for fp16.
  const Experiment experiment =
      AllExperts()
          .With(kSchedules[0])
          .With("model { moe { aux_loss_coeff: 1e-7 z_loss_coeff: 1e-7 } }");
  experiment.batch.targets.fill_(nn::kIgnoredTarget);
  const Observation expected = Observe(experiment);
  EXPECT_GT(GradientError(ObserveOnDevice(Fp16(experiment, 1)), expected), 0.3);
  for (const double scale : {0x1p22, 0x1p26}) {
    EXPECT_LT(GradientError(ObserveOnDevice(Fp16(experiment, scale)), expected), 0.01);
  }
}

TEST_P(PrecisionTest, EachRecipeStaysCloseToFp32AndIsTheSameInAPipeline) {
  const Observation exact = Observe(AllExperts());
  for (const std::string_view recipe : kRecipes) {
    SCOPED_TRACE(recipe);
    const Experiment experiment = Fp8(AllExperts(), recipe);
    const Observation seen = ObserveOnDevice(experiment);
    EXPECT_GT(GradientError(seen, exact), 0.01);
    EXPECT_LT(GradientError(seen, exact), 0.35);
    // Stages, deferred weight gradients, recomputation and reuse change no tile.
    ExpectSame(ObserveOnDevice(Fp8(experiment, kReuse)
                                   .With(kSchedules[2])
                                   .With("training { recompute: RECOMPUTE_LAYERS }")),
               seen);
    EXPECT_LT(GradientError(ObserveOnDevice(experiment.On(2, 4, 3).With(kTensor)), exact), 0.35);
  }
}

TEST_P(PrecisionTest, ExpertsWithoutTokensGetNoGradientIn8Bits) {
  for (const std::string_view recipe : {kDelayed, kBlockwise, kMxfp8}) {
    Experiment experiment =
        Fp8(Experiment(), recipe).On(2, 2).With("model { moe { top_k: 1 renormalize: false } }");
    // Equal scores send every token to expert 0.
    experiment.edit = [](const optimizer::Slice& slice) {
      if (slice.parameter->declaration.role == Role::kRouter) slice.state.master.zero_();
    };
    const Observation seen = ObserveOnDevice(experiment);
    EXPECT_FALSE(seen.metrics().skipped());
    const Tensor& gradient = seen.gradients.at("layers.0.moe.down");
    EXPECT_TRUE(gradient[0].any().item<bool>());
    EXPECT_FALSE(gradient.slice(0, 1).any().item<bool>());
  }
}

std::vector<std::string> ComparedWeights(const v1::StepMetrics& metrics) {
  std::vector<std::string> names;
  for (const v1::ProductError& error : metrics.fp8_errors()) names.push_back(error.weight());
  return names;
}

TEST_P(PrecisionTest, AComparisonReportsEveryWeightOfEveryStageAndChangesNothing) {
  const Experiment experiment = Fp8(Experiment(), kBlockwise).On(2, 2).With(kSchedules[2]);
  const Observation plain = ObserveOnDevice(experiment);
  const Observation compared = ObserveOnDevice(Fp8(experiment, "compare: FP8_COMPARISON_BF16"));
  for (const auto& [name, gradient] : plain.gradients) {
    EXPECT_TRUE(compared.gradients.at(name).equal(gradient)) << name;
  }
  EXPECT_THAT(plain.metrics().fp8_errors(), ::testing::IsEmpty());
  ASSERT_EQ(compared.metrics().fp8_errors_size(), 8);
  for (const v1::ProductError& error : compared.metrics().fp8_errors()) {
    // E4M3 rounds by 2.65% on average, so a product of two operands is off by 3.7%.
    EXPECT_THAT((std::vector{error.output(), error.input_gradient(), error.weight_gradient()}),
                Each(::testing::DoubleNear(0.037, 0.012)))
        << error.weight();
  }
}

INSTANTIATE_TEST_SUITE_P(, PrecisionTest, ::testing::ValuesIn(OnEachDevice::Devices()),
                         [](const auto& info) { return v1::Device_Name(info.param); });

TEST(SelfCheckTest, AKernelThatFailsOnOneRankIsReplacedOnAll) {
  class WrongSwiGlu final : public kernels::ReferenceKernels {
    Tensor SwiGlu(const Tensor& gate_up, const Tensor& weights) const override {
      return ReferenceKernels::SwiGlu(gate_up, weights).mul(1.01);
    }
  };
  std::vector<Device> devices;
  devices.push_back(*Device::Open(Fp8(Experiment(), kBlockwise).job, 0));
  for (int i = 0; i < 2; ++i) devices.emplace_back(at::kFloat, std::make_unique<WrongSwiGlu>(), "");
  comm::Rendezvous host = comm::Rendezvous::Host("127.0.0.1", "run", 3);
  {
    const auto join = [&](int rank) {
      comm::Rendezvous own = comm::Rendezvous::Join("127.0.0.1", host.port(), "run", rank, 3);
      SelfCheck(devices[rank], rank, own);
    };
    const std::jthread first(join, 1);
    const std::jthread second(join, 2);
    SelfCheck(devices[0], 0, host);
  }
  for (const Device& device : devices) {
    const v1::Runtime runtime = device.Describe(3);
    ASSERT_EQ(runtime.kernel_fallbacks_size(), 1);
    EXPECT_EQ(runtime.kernel_fallbacks(0).kernel(), "swiglu");
    EXPECT_EQ(runtime.kernel_fallbacks(0).rank(), 1);
    EXPECT_THAT(runtime.kernels(), ::testing::HasSubstr("swiglu"));
    EXPECT_THAT(device.CheckKernels(), ::testing::IsEmpty());
  }
}

TEST(LossScaleTest, HalvesOnOverflowDoublesAfterCleanStepsAndResumes) {
  const Experiment experiment = Fp16(Experiment(), 4, /*growth_interval=*/2);
  OneRank rank(experiment);
  std::vector<double> scales;
  for (const char kind : std::string_view("...x.xxx.")) {
    scales.push_back((kind == 'x' ? rank.SpoiledStep() : rank.Step()).loss_scale());
  }
  EXPECT_THAT(scales, ElementsAre(4, 4, 8, 8, 4, 4, 2, 1, 1));
  OneRank resumed(experiment);
  resumed.Restore(rank.Save());
  EXPECT_EQ(resumed.Step().loss_scale(), 1);
  EXPECT_EQ(resumed.Step().loss_scale(), 2);
  EXPECT_FALSE(OneRank(Experiment()).Step().has_loss_scale());
}

TEST(LossScaleTest, FallsUntilTheGradientFitsWithOrWithout8Bits) {
  for (const Experiment& experiment :
       {AllExperts(), Fp8(AllExperts(), kDelayed), Fp8(AllExperts(), kMxfp8)}) {
    OneRank rank(Fp16(experiment, 0x1p26));
    v1::StepMetrics metrics = rank.Step();
    EXPECT_TRUE(metrics.skipped());
    while (metrics.skipped() && metrics.loss_scale() > 1) metrics = rank.Step();
    EXPECT_GT(metrics.loss_scale(), 1000);
    const double norm = OneRank(experiment).Step().grad_norm();
    EXPECT_NEAR(metrics.grad_norm(), norm, 0.1 * norm);
  }
}

TEST(Fp8Test, TheSettingsChooseTheWeightsAndTheStepsCompared) {
  const Experiment experiment =
      Fp8(Experiment().With("model { num_layers: 1 }"),
          absl::StrCat(kMxfp8, " compare: FP8_COMPARISON_BF16 compare_interval: 3"));
  OneRank rank(experiment);
  EXPECT_THAT(ComparedWeights(rank.Step()),
              ElementsAre("layers.0.attention.qkv", "layers.0.attention.output",
                          "layers.0.moe.gate_up", "layers.0.moe.down"));
  EXPECT_EQ(rank.Step().fp8_errors_size(), 0);
  EXPECT_EQ(rank.Step().fp8_errors_size(), 4);
  OneRank other(Fp8(experiment, "experts: false router: true"));
  EXPECT_THAT(
      ComparedWeights(other.Step()),
      ElementsAre("layers.0.attention.qkv", "layers.0.attention.output", "layers.0.moe.router"));
  EXPECT_THAT(other.QuantizationsOf("layers.0.moe.down"), Pair(0, 0));
  EXPECT_THAT(other.QuantizationsOf("layers.0.moe.router"), Pair(8, 8));
}

TEST(Fp8Test, TheCpuAgreesWithItself) {
  OneRank rank(Fp8(Experiment(),
                   absl::StrCat(kDelayed, " compare: FP8_COMPARISON_CPU compare_interval: 2")));
  rank.Step();
  const v1::StepMetrics metrics = rank.Step();
  ASSERT_EQ(metrics.fp8_errors_size(), 8);
  for (const v1::ProductError& error : metrics.fp8_errors()) {
    EXPECT_EQ(error.output() + error.input_gradient() + error.weight_gradient(), 0);
  }
}

TEST(Fp8Test, AnEvaluationIsNotQuantized) {
  EXPECT_EQ(OneRank(Fp8(Experiment(), kBlockwise)).Evaluate(), OneRank(Experiment()).Evaluate());
}

TEST(Fp8Test, WithReuseAWeightIsQuantizedOnceAStepForEachOrientation) {
  for (const std::string_view recipe : kRecipes) {
    SCOPED_TRACE(recipe);
    const Experiment experiment =
        Fp8(Experiment(), recipe).With("training { recompute: RECOMPUTE_LAYERS }");
    OneRank without(experiment);
    OneRank with(Fp8(experiment, kReuse));
    for (int step = 0; step < 2; ++step) {
      EXPECT_EQ(with.Steps(1), without.Steps(1));
      for (const char* weight : {"layers.1.attention.qkv", "layers.0.moe.gate_up"}) {
        EXPECT_THAT(without.QuantizationsOf(weight), Pair(16, 8));
        // Square tiles serve both orientations.
        EXPECT_THAT(with.QuantizationsOf(weight), Pair(1, recipe == kMxfp8 ? 1 : 0));
      }
    }
  }
}

TEST(Fp8Test, ReuseChangesNothingAcrossASkippedStepAndARollback) {
  for (const std::string_view recipe : {kDelayed, kBlockwise, kMxfp8}) {
    const auto run = [](const Experiment& experiment) {
      OneRank rank(experiment);
      rank.Steps(1);
      const OneRank::Snapshot snapshot = rank.Save();
      rank.SpoiledStep();
      std::vector<double> after_skip = rank.Steps(2);
      rank.Restore(snapshot);
      EXPECT_EQ(rank.Steps(2), after_skip);
      return after_skip;
    };
    const Experiment experiment = Fp8(Experiment(), recipe);
    EXPECT_EQ(run(Fp8(experiment, kReuse)), run(experiment)) << recipe;
  }
}

TEST(Fp8Test, DelayedScalingDoesNotClipMuchLargerWeights) {
  OneRank delayed(Fp8(Experiment(), kDelayed));
  OneRank tensorwise(Fp8(Experiment(), kTensorwise));
  EXPECT_EQ(delayed.Steps(1), tensorwise.Steps(1));
  EXPECT_NE(delayed.Steps(1), tensorwise.Steps(1));
  for (OneRank* rank : {&delayed, &tensorwise}) rank->Load(/*deviation=*/5);
  EXPECT_EQ(delayed.Steps(1), tensorwise.Steps(1));
}

TEST(Fp8Test, DelayedScalingResumesAsTheUnbrokenRun) {
  const Experiment experiment = Fp8(Fp16(Experiment(), 64, /*growth_interval=*/3), kDelayed);
  OneRank unbroken(experiment);
  unbroken.Steps(4);
  OneRank::Snapshot snapshot = unbroken.Save();
  EXPECT_EQ(snapshot.scaling.amax_histories(0).amaxes_size(), 3);
  const std::vector<double> expected = unbroken.Steps(3);
  OneRank resumed(experiment);
  resumed.Restore(snapshot);
  EXPECT_EQ(resumed.Steps(3), expected);
  snapshot.scaling.clear_amax_histories();
  resumed.Restore(snapshot);
  EXPECT_NE(resumed.Steps(3), expected);
}

TEST(GpuProducts, FollowTheJobAndTheComputeCapability) {
  using enum kernels::fp8::Experts;
  const Experiment bf16 =
      Experiment().With("precision { dtype: DTYPE_BF16 } model { moe { expert_hidden_size: 16 } }");
  const auto with_fp8 = [&](const std::string& recipe, const std::string& format) {
    return bf16.With("precision { fp8 { experts: true recipe: FP8_RECIPE_" + recipe +
                     " format: FP8_FORMAT_" + format + " } }");
  };
  const Experiment blockwise = with_fp8("BLOCKWISE", "E4M3");
  constexpr std::string_view kGrouped = "training { expert_product: EXPERT_PRODUCT_GROUPED }";
  const std::vector<std::tuple<Experiment, int, GpuProducts>> cases = {
      {bf16, 80, {}},
      {bf16, 90, {.grouped = true}},
      {bf16.With("precision { dtype: DTYPE_FP16 }"), 90, {}},
      {bf16.With("training { expert_product: EXPERT_PRODUCT_PER_EXPERT }"), 90, {}},
      {with_fp8("TENSORWISE", "E4M3"), 80, {}},
      {with_fp8("TENSORWISE", "E4M3"), 89, {false, true, kOneByOne}},
      {with_fp8("TENSORWISE", "E4M3"), 90, {true, true, kNativeGrouped}},
      {with_fp8("DELAYED", "HYBRID"), 90, {false, true, kOneByOne}},
      {with_fp8("TENSORWISE", "HIF8"), 90, {true, false, kEmulated}},
      {blockwise, 90, {false, true, kOneByOne}},
      {blockwise.With(kGrouped), 90, {true, true, kEmulated}},
      {blockwise.With("precision { fp8 { experts: false } }"), 90, {true, true, kOneByOne}},
      {with_fp8("MXFP8", "E4M3"), 90, {true, false, kEmulated}},
      {with_fp8("MXFP8", "E4M3"), 100, {false, true, kOneByOne}},
  };
  for (const auto& [experiment, capability, expected] : cases) {
    EXPECT_EQ(ChooseGpuProducts(experiment.job, capability / 10, capability % 10, 13000).value(),
              expected)
        << capability << " " << experiment.job.precision().ShortDebugString();
  }
  EXPECT_FALSE(ChooseGpuProducts(blockwise.job, 9, 0, 12080).value().native_fp8);
  EXPECT_THAT(ChooseGpuProducts(bf16.With(kGrouped).job, 8, 9, 13000),
              testing::FailsWith("has 8.9"));
}

}  // namespace
}  // namespace baton::engine
