#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "absl/strings/substitute.h"
#include "base/testing.h"
#include "parameters/declaration.h"
#include "planner/activations.h"
#include "planner/automatic.h"
#include "planner/describe.h"
#include "planner/estimator.h"
#include "planner/layouts.h"
#include "planner/search.h"
#include "schedules/mesh.h"
#include "schedules/orders.h"
#include "spec/resolve.h"

namespace baton::planner {
namespace {

constexpr std::array kRecompute = {v1::RECOMPUTE_NONE, v1::RECOMPUTE_EXPERTS, v1::RECOMPUTE_LAYERS};

// 32 samples of 32 tokens a step, in 16 microbatches. `changes` is a JobSpec.
v1::JobSpec Job(std::string_view changes) {
  auto job = testing::ParseProto<v1::JobSpec>(R"pb(
    name: "job"
    model {
      num_layers: 4
      hidden_size: 64
      num_attention_heads: 4
      num_kv_heads: 2
      vocab_size: 256
      moe { num_experts: 8 top_k: 2 expert_hidden_size: 32 }
    }
    data {
      sources { path: "/no/such/tokens" }
      sequence_length: 32
    }
    training { steps: 1 global_batch_size: 32 micro_batch_size: 2 }
    checkpoint { directory: "/no/such/folder" }
  )pb");
  job.MergeFrom(testing::ParseProto<v1::JobSpec>(changes));
  return spec::Resolve(job).value();
}

// An encoder of 4 layers and a decoder of 2, whose second layers have experts.
constexpr std::string_view kT5 = R"pb(
  model {
    architecture: ARCHITECTURE_T5
    num_decoder_layers: 2
    num_kv_heads: 4
    ffn_hidden_size: 128
    dropout: 0.1
    moe { layer_interval: 2 }
  }
  data {
    decoder_length: 16
    special_tokens { end_of_document: 1 decoder_start: 0 first_sentinel: 255 sentinels: 100 }
  }
)pb";

// A dense layer, and then PR-MoE with a shared expert.
constexpr std::string_view kLatent = R"pb(
  model {
    num_kv_heads: 4
    head_dim: 24
    ffn_hidden_size: 128
    latent_attention { query_rank: 32 kv_rank: 16 rope_dim: 8 value_dim: 12 }
    moe {
      experts_by_layer: [ 0, 4, 4, 8 ]
      num_shared_experts: 1
      residual: true
      jitter: 0.1
    }
  }
)pb";

Machine Cpus(int count) { return DefaultMachine(v1::DEVICE_CPU, count, 1 << 30); }

Estimate EstimateOf(std::string_view changes) { return EstimateJob(Job(changes), Cpus(8)).value(); }

TEST(Step, FlopsEqualAHandCountInEveryLayout) {
  // A token's forward, in each of 4 layers: QKV 2 x 64 x 128, output 2 x 64 x 64, causal attention
  // 2 x 2 x 16 x 64, router 2 x 64 x 8, and an expert 2 x 3 x 64 x 32. The head is 2 x 64 x 256.
  for (const auto& [top_k, forward] : {std::pair(1, 200'704), std::pair(2, 249'856)}) {
    for (const char* layout : {"", "tensor: 2", "pipeline: 4",
                               "data: 2 tensor: 2 pipeline: 2 expert: 4 "
                               "schedule: SCHEDULE_DUALPIPEV"}) {
      const Estimate estimate = EstimateOf(
          absl::Substitute("model { moe { top_k: $0 } } parallelism { $1 }", top_k, layout));
      EXPECT_EQ(estimate.step.flops, 3.0 * forward * 1024) << top_k << " " << layout;
    }
  }
  EXPECT_EQ(EstimateOf("training { recompute: RECOMPUTE_EXPERTS }").step.flops,
            (3.0 * 249'856 + 4 * 24'576) * 1024);
}

TEST(Step, FlopsOfT5EqualAHandCount) {
  // Of a token: attention's four projections, a ReLU MLP, and a router with two ReLU experts.
  constexpr double kProjections = 4 * 2 * 64 * 64;
  constexpr double kDense = 2 * 2 * 64 * 128;
  constexpr double kExperts = 2 * 64 * 8 + 2 * (2 * 2 * 64 * 32);
  // Of a query and a key.
  constexpr double kPair = 2 * 2 * 64;
  constexpr double kEncoder = 32 * (4 * (kProjections + 32 * kPair) + 2 * kDense + 2 * kExperts);
  // Cross-attention's keys and values are projected from the encoder's 32 tokens.
  constexpr double kCross = (16 + 32) * kProjections / 2 + 16 * 32 * kPair;
  constexpr double kDecoder =
      16 * (2 * (kProjections + 8 * kPair) + kDense + kExperts + 2 * 64 * 256) + 2 * kCross;
  for (const char* layout :
       {"", "tensor: 2 expert: 2", "pipeline: 4", "pipeline: 2 schedule: SCHEDULE_DUALPIPEV"}) {
    EXPECT_EQ(EstimateOf(absl::Substitute("$0 parallelism { $1 }", kT5, layout)).step.flops,
              3 * 32 * (kEncoder + kDecoder))
        << layout;
  }
}

TEST(Step, FlopsOfLatentAttentionAndMixedLayersEqualAHandCount) {
  // Of a token: queries down and up, keys and values down and up, the output, and 16 keys.
  constexpr double kAttention =
      2 * (64 * 32 + 32 * 4 * 24 + 64 * 24 + 16 * 4 * 28 + 4 * 12 * 64) + 16 * 2 * 4 * (24 + 12);
  constexpr double kDense = 2 * 3 * 64 * 128;
  // Two routed experts, the shared one and the mixer.
  constexpr double kExperts = 3 * (2 * 3 * 64 * 32) + 2 * 64 * 2;
  constexpr double kForward =
      4 * (kAttention + kDense) + 3 * kExperts + 2 * 64 * (4 + 4 + 8) + 2 * 64 * 256;
  for (const char* layout : {"", "tensor: 2 pipeline: 2 expert: 2"}) {
    EXPECT_EQ(EstimateOf(absl::Substitute("$0 parallelism { $1 }", kLatent, layout)).step.flops,
              3 * kForward * 1024)
        << layout;
  }
}

TEST(Step, DecoderStagesSendTheEncodersStateToo) {
  const Estimate estimate =
      EstimateOf(absl::Substitute("$0 parallelism { pipeline: 3 encoder_stages: 1 }", kT5));
  // The middle rank returns a gradient of the encoder's state, and sends on both states.
  EXPECT_EQ(estimate.step.sent.pipeline, 16 * 2 * (32 + 32 + 16) * 64 * 4);
}

TEST(Step, BytesEqualAHandCount) {
  const Step::Bytes sent = EstimateOf("parallelism { tensor: 2 pipeline: 2 expert: 2 }").step.sent;
  // A rank's share of a microbatch is 32 x 64 floats. Each rank has 2 layers and one table.
  constexpr double kShare = 32 * 64 * 4;
  EXPECT_EQ(sent.pipeline, 16 * kShare);
  EXPECT_EQ(sent.tensor, 16 * (2 * 4 + 2) * kShare);
  // A token leaves, four times a layer, unless both its experts are among the rank's 4 of 8.
  EXPECT_DOUBLE_EQ(sent.expert, 16 * 2 * 4 * kShare * (1 - 4.0 / 8 * 3 / 7));
}

TEST(Step, PairsHideAllToAlls) {
  const auto exposed = [](std::string_view schedule) {
    return EstimateOf(absl::Substitute("parallelism { data: 2 expert: 2 pipeline: 2 schedule: $0 }",
                                       schedule))
        .step.seconds.layer_communication;
  };
  EXPECT_LT(exposed("SCHEDULE_DUALPIPEV"), exposed("SCHEDULE_1F1B"));
}

TEST(Memory, EachZeroStageShardsOneMorePart) {
  const double parameters = CountParameters(Job("").model()).total;
  for (int stage = 0; stage <= 3; ++stage) {
    const Memory memory =
        EstimateOf(absl::Substitute("parallelism { data: 4 zero_stage: $0 }", stage)).memory;
    // But for padding.
    EXPECT_NEAR(memory.optimizer / parameters, stage >= 1 ? 2 : 8, 0.02);
    EXPECT_NEAR(memory.gradients / parameters, stage >= 2 ? 1 : 4, 0.02);
    EXPECT_NEAR(memory.weights / parameters, stage >= 3 ? 1 : 4, 0.02);
    EXPECT_EQ(memory.transient_buckets > 0, stage >= 2);
  }
}

TEST(Memory, Fp16TakesWhatBf16Takes) {
  const Memory half = EstimateOf("precision { dtype: DTYPE_FP16 }").memory;
  EXPECT_EQ(half.total(), EstimateOf("precision { dtype: DTYPE_BF16 }").memory.total());
  EXPECT_LT(half.weights, 0.6 * EstimateOf("").memory.weights);
}

TEST(Memory, ReusedWeightsHaveTwoQuantizedCopies) {
  const auto added = [](std::string_view fp8, std::string_view layout = "") {
    const std::string plain = absl::Substitute("parallelism { $0 }", layout);
    return EstimateOf(absl::Substitute("$0 precision { fp8 { $1 } }", plain, fp8)).memory.weights -
           EstimateOf(plain).memory.weights;
  };
  constexpr double kAttention = 4 * (128 * 64 + 64 * 64);
  constexpr double kExperts = 4 * 8 * 3 * 64 * 32;
  const std::string reuse = "reuse_quantized_weights: true ";
  EXPECT_EQ(added(""), 0);
  EXPECT_EQ(added(reuse + "recipe: FP8_RECIPE_TENSORWISE"), 2 * (kAttention + kExperts));
  EXPECT_EQ(added(reuse + "recipe: FP8_RECIPE_DELAYED experts: false"), 2 * kAttention);
  // An fp32 scale for 32 values. ZeRO stage 2 shards no weight.
  EXPECT_EQ(added(reuse + "recipe: FP8_RECIPE_MXFP8", "data: 4 expert: 2 zero_stage: 2"),
            2 * 1.125 * (kAttention + kExperts / 2));
}

TEST(Memory, TheLargest8BitProductBorrowsItsOperands) {
  const auto of = [](std::string_view fp8) {
    return EstimateOf(
               absl::Substitute("precision { fp8 { recipe: FP8_RECIPE_TENSORWISE $0 } }", fp8))
        .memory;
  };
  EXPECT_EQ(of("").tensors(), EstimateOf("").memory.tensors());
  // A code and an fp32 value each: 128 routed rows of 64, and 8 experts' gate and up matrices.
  EXPECT_EQ(of("").kernel_temporaries, 5 * (128 * 64 + 8 * 64 * 64));
  // The gradient of 64 tokens' queries, keys and values, and their weight.
  EXPECT_EQ(of("experts: false").kernel_temporaries, 5 * (64 * 128 + 128 * 64));
}

TEST(Memory, OnlyAGpuBorrowsAWholeWeightGradient) {
  const auto borrowed_on = [](v1::Device device) {
    const v1::JobSpec job = Job("model { moe { num_experts: 256 } }");
    return EstimateJob(job, DefaultMachine(device, 1, 1 << 30))->memory.kernel_temporaries;
  };
  // The bf16 gate and up matrices. With so few tokens, the peak moves to where they are borrowed.
  constexpr double kMatrices = 256 * 64 * 64 * 2;
  EXPECT_NEAR(borrowed_on(v1::DEVICE_CUDA), kMatrices, 0.1 * kMatrices);
  EXPECT_EQ(borrowed_on(v1::DEVICE_CPU), 0);
}

TEST(Memory, OnlyAttentionDropoutHoldsAMaskBetweenDocuments) {
  const auto mask_with = [](std::string_view model) {
    return EstimateOf(absl::Substitute("$0 data { mask_documents: true }", model))
               .memory.activations -
           EstimateOf(model).memory.activations;
  };
  EXPECT_EQ(mask_with("model { attention_dropout: 0.1 }"), 2 * 32 * 32 * 4);
  EXPECT_EQ(mask_with(""), 0);
}

TEST(Search, LeavesOutZeroStage3ForReusedWeights) {
  const auto has_stage_3 = [](std::string_view changes) {
    const Plan plan = Search(Job(changes), Cpus(2), kRecompute, 1000).value();
    return std::ranges::any_of(plan.fitting, [](const Estimate& estimate) {
      return estimate.job.parallelism().zero_stage() == 3;
    });
  };
  EXPECT_TRUE(has_stage_3("precision { fp8 {} }"));
  EXPECT_FALSE(has_stage_3("precision { fp8 { reuse_quantized_weights: true } }"));
}

TEST(Memory, EveryBackwardFreesWhatItsForwardKept) {
  for (const std::string_view model :
       {std::string_view("model { mtp { depth: 1 } }"), kT5, kLatent}) {
    v1::JobSpec job = spec::OnDevice(Job(model), v1::DEVICE_CUDA);
    for (const v1::Parallelism& layout : Layouts(job, 8)) {
      *job.mutable_parallelism() = layout;
      for (const v1::Recompute recompute : kRecompute) {
        job.mutable_training()->set_recompute(recompute);
        const ByBlock<BlockLedgers> blocks = CountActivations(job, {1.5, true});
        for (const BlockLedgers& block : blocks.values()) {
          ASSERT_EQ(block.forward.Total().net, -block.backward.Total().net)
              << model << DescribeLayout(job);
        }
      }
    }
  }
}

TEST(Memory, AShortenedScheduleHasTheSamePeak) {
  v1::JobSpec job = spec::OnDevice(
      Job("model { num_layers: 12 } training { global_batch_size: 94 }"), v1::DEVICE_CPU);
  const RankState state;
  for (const int devices : {3, 6}) {
    for (const v1::Parallelism& layout : Layouts(job, devices)) {
      *job.mutable_parallelism() = layout;
      for (const v1::Recompute recompute : kRecompute) {
        job.mutable_training()->set_recompute(recompute);
        const std::vector<const RankState*> states(layout.pipeline(), &state);
        const auto total = [&](int microbatches) {
          return EstimateMemory(job, Cpus(devices), states,
                                schedules::TrainingOrders(layout, microbatches))
              .total();
        };
        ASSERT_EQ(total(MicrobatchesForMemory(job)), total(47)) << DescribeLayout(job);
      }
    }
  }
}

class SearchTest : public ::testing::TestWithParam<std::string_view> {};
INSTANTIATE_TEST_SUITE_P(Models, SearchTest, ::testing::Values("", kT5, kLatent));

TEST_P(SearchTest, TheShortListIsTheHeadOfTheWholeOneAndEveryLayoutIsValid) {
  const v1::JobSpec job = Job(GetParam());
  const std::vector<spec::Flops> flops = spec::ForwardFlops(job);
  const std::vector<Estimate> all = Search(job, Cpus(8), kRecompute, 10'000).value().fitting;
  ASSERT_EQ(all.size(), kRecompute.size() * Layouts(job, 8).size());
  for (const Estimate& estimate : all) {
    ASSERT_OK(spec::Resolve(estimate.job));
    EXPECT_EQ(schedules::WorldSize(estimate.job.parallelism()), 8);
    EXPECT_EQ(estimate.job.training().global_batch_size(), 32);
    EXPECT_EQ(estimate.job.training().micro_batch_size(), 2);
    // The search shares one estimator among its layouts.
    Estimator fresh(Cpus(8), flops);
    EXPECT_EQ(fresh.MemoryOf(estimate.job).total(), estimate.memory.total());
    EXPECT_LE(fresh.LeastSecondsOf(estimate.job), estimate.step.seconds.total());
  }
  const std::vector<Estimate> best = Search(job, Cpus(8), kRecompute, 5).value().fitting;
  ASSERT_EQ(best.size(), 5);
  for (size_t i = 0; i < best.size(); ++i) {
    EXPECT_EQ(DescribeLayout(best[i].job), DescribeLayout(all[i].job));
  }
}

TEST(WithBestLayout, ChangesOnlyTheLayoutAndMayLeaveDevicesOut) {
  const v1::JobSpec job =
      Job("parallelism { automatic: true } training { recompute: RECOMPUTE_LAYERS }");
  ASSERT_OK_AND_ASSIGN(v1::JobSpec best, WithBestLayout(job, {v1::DEVICE_CPU, 7, 1 << 30}));
  EXPECT_EQ(schedules::WorldSize(best.parallelism()), 6);
  EXPECT_EQ(spec::Resolve(best).value().DebugString(), best.DebugString());
  *best.mutable_parallelism() = job.parallelism();
  EXPECT_EQ(best.DebugString(), job.DebugString());
  EXPECT_TRUE(absl::IsResourceExhausted(WithBestLayout(job, {v1::DEVICE_CPU, 7, 1000}).status()));
}

}  // namespace
}  // namespace baton::planner
