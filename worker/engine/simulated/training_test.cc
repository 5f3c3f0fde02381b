// Whole steps on the simulated accelerator, with the CUDA kernels' source, against the CPU's.

#include <ATen/ops/arange.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/testing.h"
#include "kernels/cuda/cuda_kernels.h"
#include "kernels/fp8/cuda.h"
#include "schedules/sharding.h"
#include "worker/engine/experiment.h"
#include "worker/engine/simulated/accelerator.h"
#include "worker/engine/simulated/delayed_backend.h"

namespace baton::engine {
namespace {

using kernels::fp8::Experts;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// What the GPU in question can do.
struct Abilities {
  bool grouped = false;
  bool native_fp8 = false;
  Experts fp8_experts = grouped ? Experts::kEmulated : Experts::kOneByOne;
};
constexpr Abilities kPerExpert;
constexpr Abilities kGrouped{.grouped = true};
constexpr Abilities kNativeGrouped{true, true, Experts::kNativeGrouped};

class Simulation final : public Platform {
 public:
  explicit Simulation(Abilities abilities) : abilities_(abilities) {}

  Device Open(const v1::JobSpec& job, int rank) override {
    // The CPU's options have the job's dtype.
    Device device(Device::Open(job, 0)->options().device(simulated::UseDevice(rank)),
                  std::make_unique<kernels::cuda::CudaKernels>(abilities_.grouped), "simulated");
    device.UseFp8([&](const kernels::Kernels& products) {
      return std::make_unique<kernels::fp8::CudaKernels>(products, abilities_.native_fp8,
                                                         abilities_.fp8_experts);
    });
    simulated::TakeUsage(simulated::CurrentDevice());
    return device;
  }
  std::shared_ptr<c10d::Backend> Carry(std::shared_ptr<c10d::Backend> host) override {
    return simulated::Delay(std::move(host));
  }
  void Watch(int rank, const std::function<void()>& step) override {
    EXPECT_THAT(simulated::TakeUsage(simulated::CurrentDevice()).faults, IsEmpty());
    step();
    steps_[rank] = simulated::TakeUsage(simulated::CurrentDevice());
  }

  const simulated::Usage& step(int rank) const { return steps_[rank]; }

 private:
  const Abilities abilities_;
  std::array<simulated::Usage, simulated::kDevices> steps_;
};

// One at the step's end, and one for each MoE layer and microbatch unless no size is needed.
int64_t AllowedWaits(const v1::JobSpec& job, int rank, Abilities abilities) {
  if (abilities.grouped && job.parallelism().expert() == 1) return 1;
  int64_t layers = 0;
  for (const schedules::Bucket& bucket : schedules::BucketsOf(job, rank)) {
    layers += std::ranges::count(bucket.shards, Role::kRouter,
                                 [](const schedules::Shard& x) { return x.declaration.role; });
  }
  const v1::Training& training = job.training();
  return 1 + layers * training.global_batch_size() / training.micro_batch_size() /
                 job.parallelism().data();
}

struct Simulated {
  Observation seen;
  // Of all ranks, in the watched step.
  std::map<std::string, int64_t> operations;
};

// An operation on mixed devices, or a collective's tensor that was misused, throws.
Simulated Simulate(Experiment experiment, Abilities abilities, bool limit_waits = true) {
  SCOPED_TRACE(experiment.job.ShortDebugString());
  Simulation simulation(abilities);
  experiment.platform = &simulation;
  Simulated result{Observe(experiment), {}};
  EXPECT_FALSE(result.seen.metrics().skipped());
  for (int rank = 0; rank < std::ssize(result.seen.ranks); ++rank) {
    const simulated::Usage& step = simulation.step(rank);
    for (const auto& [name, count] : step.operations) result.operations[name] += count;
    if (limit_waits) {
      EXPECT_THAT(step.waits, SizeIs(AllowedWaits(experiment.job, rank, abilities))) << rank;
    }
    EXPECT_THAT(step.faults, IsEmpty());
    EXPECT_THAT(simulated::TakeUsage({at::kPrivateUse1, static_cast<at::DeviceIndex>(rank)}).faults,
                IsEmpty());
  }
  return result;
}

void ExpectMatchesTheCpu(const Experiment& experiment, Abilities abilities = kPerExpert,
                         double tolerance = 1e-5) {
  SCOPED_TRACE(experiment.job.ShortDebugString());
  ExpectSame(Simulate(experiment, abilities).seen,
             Observe(experiment.Plain().With("precision { dtype: DTYPE_FP32 }")), tolerance);
}

// Four microbatches keep the emulation's time down, and still fill every pipeline.
Experiment Gpt() { return Experiment().With("training { micro_batch_size: 2 }"); }
Experiment T5() { return Gpt().AsT5(); }

std::string Moe(std::string_view settings) {
  return absl::StrCat("model { ffn_hidden_size: 24 moe { ", settings, " } }");
}

Experiment Fp8(const Experiment& experiment, std::string_view settings) {
  return experiment.With("precision { fp8 { experts: true format: FP8_FORMAT_E4M3 } }")
      .With(absl::StrCat("precision { fp8 { ", settings, " } }"));
}

constexpr std::string_view kFp16 =
    "precision { dtype: DTYPE_FP16 loss_scale { initial: 256 minimum: 1 } }";
constexpr std::string_view kSplit = "parallelism { encoder_stages: 1 }";
// Rounding may flip a near tie between experts, which choosing all of them rules out.
constexpr std::string_view kAllExperts = "model { moe { top_k: 4 } }";
// It also grows with every layer of unscaled attention.
constexpr std::string_view kShallow =
    "model { num_layers: 1 num_decoder_layers: 1 activation: ACTIVATION_GEGLU }";
constexpr std::string_view kTensorwise = "recipe: FP8_RECIPE_TENSORWISE";
constexpr std::string_view kMxfp8 = "recipe: FP8_RECIPE_MXFP8 reuse_quantized_weights: true";
constexpr std::string_view kSquares =
    "recipe: FP8_RECIPE_MXFP8_32X32 reuse_quantized_weights: true";
constexpr std::string_view kHif8 = "recipe: FP8_RECIPE_TENSORWISE format: FP8_FORMAT_HIF8";

TEST(TrainingTest, GptMatchesWithExpertAndPipelineParallelism) {
  ExpectMatchesTheCpu(Gpt());
  const Experiment deep = Experiment().With("model { num_layers: 4 }").On(2, 2);
  ExpectMatchesTheCpu(deep.With(kSchedules[1]).With(kTied).With(kExperts));
  ExpectMatchesTheCpu(deep.With(kSchedules[4]).With("model { mtp { depth: 1 loss_coeff: 0.3 } }"));
  ExpectMatchesTheCpu(Gpt().On(2, 4, 0).With(kSchedules[0]).With(kTensor));
}

TEST(TrainingTest, T5MatchesWithExpertAndPipelineParallelism) {
  ExpectMatchesTheCpu(T5().On(2, 2).With(kSchedules[2]).With(kSplit).With(kTied));
  ExpectMatchesTheCpu(T5().On(1, 2).With(kTensor).With(kDropout).With(kLayers));
}

TEST(TrainingTest, ZeroReleasesNoMemoryInFlight) {
  ExpectMatchesTheCpu(Gpt().On(4, 2, 3).With(kTied).With(kLayers));
  ExpectMatchesTheCpu(Gpt().On(2, 1, 2).With("optimizer { grad_norm_type: NORM_INF }"));
}

TEST(TrainingTest, TheStepwiseRoutersMatch) {
  for (const std::string_view settings : {
           "score: SCORE_SIGMOID selection_bias: true bias_update_rate: 0.01 num_groups: 2 "
           "top_groups: 1 group_score_experts: 2 routed_scale: 2.5 num_shared_experts: 2 "
           "balance_scope: BALANCE_SCOPE_SEQUENCE dense_layers: 1",
           "gate: GATE_SWITCH top_k: 1 renormalize: false jitter: 0.1 capacity_factor: 1 "
           "drop_policy: DROP_POLICY_PROBABILITY",
           "gate: GATE_GSHARD capacity_factor: 1.2 drop_policy: DROP_POLICY_RANDOM",
           "gate: GATE_NOISY residual: true",
       }) {
    const Experiment experiment =
        Gpt().With("training { micro_batch_size: 8 }").With(Moe(settings));
    ExpectMatchesTheCpu(experiment.On(1, 2).With(kTensor).With(kLayers));
    Simulate(experiment.With(kBf16), kGrouped);
  }
}

TEST(TrainingTest, SixteenBitsStayCloseToFp32) {
  const Experiment gpt = Gpt().With(kAllExperts);
  const Experiment t5 = T5().With(kAllExperts).With(kShallow);
  for (const Experiment& experiment : {gpt.On(2, 2).With(kSchedules[2]), gpt.With(kLayers),
                                       t5.On(2, 2).With(kSchedules[0]).With(kSplit), t5}) {
    ExpectMatchesTheCpu(experiment.With(kBf16), kGrouped, /*tolerance=*/0.1);
  }
  ExpectMatchesTheCpu(gpt.On(2, 2, 3).With(kFp16), kPerExpert, /*tolerance=*/0.02);
  ExpectMatchesTheCpu(t5.With(kFp16), kPerExpert, /*tolerance=*/0.02);
}

TEST(TrainingTest, GroupedProductsTakeExpertsAndRanksWithoutTokens) {
  Experiment experiment = Gpt().On(2, 2).With(Moe("top_k: 1 renormalize: false")).With(kBf16);
  // Equal scores send every token to expert 0.
  experiment.edit = [](const optimizer::Slice& slice) {
    if (slice.parameter->declaration.role == Role::kRouter) slice.state.master.zero_();
  };
  for (const Observation& seen :
       {Simulate(experiment, kGrouped).seen, Simulate(Fp8(experiment, kMxfp8), kGrouped).seen,
        Simulate(Fp8(experiment, kTensorwise), kNativeGrouped).seen}) {
    const nn::Tensor& gradient = seen.gradients.at("layers.0.moe.down");
    EXPECT_GT(gradient[0].abs().max().item<float>(), 0);
    EXPECT_EQ(gradient.slice(0, 1).abs().max().item<float>(), 0);
  }
}

TEST(TrainingTest, MaskedDocumentsMatchWithoutAMask) {
  Experiment experiment = Gpt();
  // Each sample has other boundaries.
  experiment.batch.documents = at::arange(64, at::kLong).square().div(150, "floor").view({8, 8});
  ExpectMatchesTheCpu(experiment.On(1, 2).With(kTensor).With(kSchedules[0]).With(kLayers));
  ExpectMatchesTheCpu(experiment.With(kLatent).With(kTensor));
  ExpectMatchesTheCpu(experiment.With(kAllExperts).With(kBf16), kGrouped, /*tolerance=*/0.1);
  ExpectMatchesTheCpu(experiment.With(kDropout));

  auto operations = Simulate(experiment.With(kLatent).With(kBf16), kGrouped).operations;
  EXPECT_EQ(operations["_flash_attention_forward"], 2 * 4);
  EXPECT_EQ(operations["tril"], 0);
}

// A difference in the last bit can round a value to another 8-bit code, which may then change a
// scale and every code after it. That spares most weights, while a fault would spare none.
void ExpectFp8MatchesTheCpu(Experiment plain, std::string_view recipe, bool native) {
  SCOPED_TRACE(recipe);
  for (int attempt = 0; attempt < 6; ++attempt) {
    plain.edit = [attempt](const optimizer::Slice& slice) {
      slice.state.master.mul_(1 - 0.01 * attempt);
    };
    // The scales depend on the layout, so the CPU has the same one.
    const Observation expected = Observe(Fp8(plain, recipe));
    const Observation seen = Simulate(Fp8(plain, recipe), {.native_fp8 = native}).seen;
    const double of_quantizing = GradientError(expected, Observe(plain.Plain()));
    const double error = GradientError(seen, expected);
    EXPECT_GT(of_quantizing, 0.01);
    EXPECT_LT(error, of_quantizing);
    if (error < of_quantizing / 100) {
      EXPECT_NEAR(seen.metrics().lm_loss(), expected.metrics().lm_loss(), 1e-4);
      return;
    }
  }
  ADD_FAILURE() << "the gradients differ for all six sets of weights";
}

TEST(TrainingTest, Fp8MatchesTheCpuWithExpertAndPipelineParallelism) {
  const Experiment gpt = Gpt().With(kAllExperts).On(2, 2).With(kSchedules[2]);
  const Experiment t5 =
      T5().With(kAllExperts).With(kShallow).On(2, 2).With(kSchedules[0]).With(kSplit);
  ExpectFp8MatchesTheCpu(gpt, kDelayed, /*native=*/true);
  ExpectFp8MatchesTheCpu(gpt.With(kExperts), kMxfp8, /*native=*/false);
  ExpectFp8MatchesTheCpu(gpt, kHif8, /*native=*/false);
  ExpectFp8MatchesTheCpu(t5, kTensorwise, /*native=*/false);
  ExpectFp8MatchesTheCpu(t5, kBlockwise, /*native=*/true);
  ExpectFp8MatchesTheCpu(t5, kSquares, /*native=*/true);
}

// In bf16 the roundings of two devices drift apart, so each product is compared on its own.
TEST(TrainingTest, EachGroupedFp8ProductMatchesTheCpu) {
  const Experiment experiment = Gpt().On(2, 2).With(kBf16).With("training { micro_batch_size: 4 }");
  for (const auto& [recipe, abilities] :
       {std::pair{kTensorwise, kNativeGrouped}, {kDelayed, kGrouped}, {kBlockwise, kGrouped}}) {
    const Experiment compared =
        Fp8(experiment, absl::StrCat(recipe, " compare: FP8_COMPARISON_CPU"));
    const Observation seen = Simulate(compared, abilities, /*limit_waits=*/false).seen;
    EXPECT_THAT(seen.metrics().fp8_errors(), SizeIs(2 * 4));
    for (const v1::ProductError& error : seen.metrics().fp8_errors()) {
      // Two roundings to bf16.
      EXPECT_LT(std::max({error.output(), error.input_gradient(), error.weight_gradient()}), 0x1p-7)
          << recipe << error.ShortDebugString();
    }
  }
}

TEST(TrainingTest, GroupedModeDispatchesTheSameOperationsForAnyNumberOfExperts) {
  // The optimizer sums a small gradient in one pass and a large one in two. These are all large.
  const Experiment layer = Gpt().With(kBf16).With(R"pb(
    model {
      num_layers: 1
      moe { expert_hidden_size: 32 }
    }
    training { micro_batch_size: 4 }
    parallelism { bucket_size: 1000000 }
  )pb");
  const auto operations = [](const Experiment& experiment, int experts, Abilities abilities) {
    return Simulate(experiment.With(absl::StrCat("model { moe { num_experts: ", experts, " } }")),
                    abilities)
        .operations;
  };
  for (const auto& [experiment, abilities] :
       {std::pair{layer, kGrouped},
        {layer.With(Moe("score: SCORE_SIGMOID capacity_factor: 1")), kGrouped},
        {Fp8(layer, kDelayed), kGrouped},
        {Fp8(layer, kBlockwise), kGrouped},
        {Fp8(layer, kSquares), kGrouped},
        {Fp8(layer, kTensorwise), kNativeGrouped}}) {
    EXPECT_EQ(operations(experiment, 4, abilities), operations(experiment, 16, abilities))
        << experiment.job.ShortDebugString();
  }
  // Replicas cut the parameters where their sizes say, so here a second microbatch is counted
  // alone.
  const auto of_a_microbatch = [&](int experts) {
    const Experiment parallel = layer.On(2, 2, 0);
    auto added = operations(parallel.With("training { micro_batch_size: 2 }"), experts, kGrouped);
    for (const auto& [name, count] : operations(parallel, experts, kGrouped)) added[name] -= count;
    EXPECT_EQ(added["_grouped_mm"], 2 * 6);
    return added;
  };
  EXPECT_EQ(of_a_microbatch(4), of_a_microbatch(16));
  EXPECT_LT(operations(layer, 4, kPerExpert)["addmm"], operations(layer, 16, kPerExpert)["addmm"]);
}

}  // namespace
}  // namespace baton::engine
