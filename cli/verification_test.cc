#include <cmath>
#include <functional>
#include <limits>

#include "base/testing.h"
#include "cli/gradient_comparison.h"
#include "cli/verify_jobs.h"
#include "cli/verify_report.h"
#include "spec/one_process.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::ParseProto;

constexpr int64_t kPiece = 50;

// Compares made-up gradients of 0.5, after `spoil` has changed the routers' last element.
Comparison CompareSpoilt(const std::function<float(float)>& spoil, bool spoil_both = false) {
  const auto model = ParseProto<v1::Model>(R"pb(
    num_layers: 1
    hidden_size: 16
    num_attention_heads: 2
    num_kv_heads: 2
    head_dim: 8
    vocab_size: 11
    moe { num_experts: 8 top_k: 2 expert_hidden_size: 4 }
  )pb");
  const auto source = [&](bool spoilt) {
    return [&, spoilt](const ParameterDeclaration& parameter, const checkpoint::Box& box,
                       float* values) {
      EXPECT_LE(box.elements(), kPiece);
      std::fill_n(values, box.elements(), 0.5F);
      if (spoilt && parameter.role == Role::kRouter &&
          checkpoint::Intersect(box, {{7, 15}, {1, 1}})) {
        values[box.elements() - 1] = spoil(0.5F);
      }
      return absl::OkStatus();
    };
  };
  Comparison comparison;
  comparison.parameters = CompareGradients(model, source(true), source(spoil_both), kPiece).value();
  return comparison;
}

TEST(ComparisonTest, AllowsRoundingOnly) {
  EXPECT_TRUE(CompareSpoilt([](float x) { return x + 4e-6F; }).matches());
  EXPECT_FALSE(CompareSpoilt([](float x) { return x + 6e-6F; }).matches());
}

TEST(ComparisonTest, CatchesADoubledGradient) {
  const Comparison comparison = CompareSpoilt([](float x) { return 2 * x; });
  EXPECT_FALSE(comparison.matches());
  for (const auto& [name, distance] : comparison.parameters) {
    EXPECT_EQ(distance.max_difference, name.find("router") == std::string::npos ? 0 : 0.5) << name;
    EXPECT_EQ(distance.max_reference, 0.5);
  }
  EXPECT_THAT(DescribeComparison(comparison), HasSubstr("does not match one process: 1 of "));
}

TEST(ComparisonTest, WhatIsNotFiniteNeverMatches) {
  for (const float bad : {std::nanf(""), std::numeric_limits<float>::infinity()}) {
    EXPECT_FALSE(CompareSpoilt([&](float) { return bad; }).matches());
    EXPECT_FALSE(CompareSpoilt([&](float) { return bad; }, /*spoil_both=*/true).matches());
    Distance distance;
    distance.Add(1, bad);
    distance.Add(1, 1);
    EXPECT_FALSE(distance.matches());
  }
}

TEST(ComparisonTest, TheStepsMustAgreeToo) {
  Comparison comparison;
  comparison.reference_step =
      ParseProto<v1::StepMetrics>("grad_norm: 2 expert_load { layer: 3 tokens: [4, 4] }");
  comparison.step = comparison.reference_step;
  EXPECT_TRUE(comparison.matches());
  comparison.step.set_skipped(true);
  EXPECT_FALSE(comparison.matches());
  comparison.step =
      ParseProto<v1::StepMetrics>("grad_norm: 2.1 expert_load { layer: 3 tokens: [3, 5] }");
  EXPECT_FALSE(comparison.matches());
  EXPECT_THAT(DescribeComparison(comparison),
              HasSubstr("routed tokens differently in layer 3. A near tie"));
}

TEST(ShrinkTest, KeepsTheLayoutAndGivesJobsThatResolve) {
  ASSERT_OK_AND_ASSIGN(const v1::JobSpec job, spec::Resolve(ParseProto<v1::JobSpec>(R"pb(
                         name: "large"
                         model {
                           num_layers: 60
                           hidden_size: 6144
                           num_attention_heads: 48
                           num_kv_heads: 12
                           vocab_size: 100000
                           moe { num_experts: 96 top_k: 8 }
                           mtp { depth: 2 }
                         }
                         data {
                           sources { path: "/absent" }
                           sequence_length: 3072
                         }
                         training { steps: 1000 global_batch_size: 4096 micro_batch_size: 4 }
                         optimizer { decay: DECAY_WSD warmup_steps: 10 }
                         parallelism {
                           data: 2
                           tensor: 3
                           pipeline: 2
                           expert: 6
                           schedule: SCHEDULE_DUALPIPEV
                           stage_layers: [ 18, 21, 21, 0 ]
                         }
                         checkpoint { directory: "/absent" }
                       )pb")));
  const v1::JobSpec small = OneRawStep(Shrink(job, "/absent.txt"));
  EXPECT_OK(spec::Resolve(small));
  EXPECT_OK(spec::Resolve(spec::OnOneProcess(small)));
  EXPECT_THAT(small.parallelism().stage_layers(), ElementsAre(1, 2, 2, 0));
  EXPECT_EQ(small.parallelism().expert(), 6);
  EXPECT_EQ(small.data().sequence_length(), 18);
  EXPECT_EQ(small.training().global_batch_size(), 16);
  EXPECT_LT(CountParameters(small.model()).total, 200'000);
}

TEST(ShrinkTest, KeepsEachKindOfLayer) {
  const auto shrink = [](std::string_view changes) {
    auto job = ParseProto<v1::JobSpec>(R"pb(
      name: "large"
      model { num_layers: 6 hidden_size: 768 num_attention_heads: 12 }
      data { sources { path: "/absent" } }
      training { steps: 1 }
      parallelism { data: 2 tensor: 3 expert: 3 pipeline: 3 }
      checkpoint { directory: "/absent" }
    )pb");
    job.mutable_training()->set_micro_batch_size(3);
    job.MergeFrom(ParseProto<v1::JobSpec>(changes));
    job = spec::Resolve(Shrink(spec::Resolve(job).value(), "/absent.jsonl")).value();
    EXPECT_OK(spec::Resolve(spec::OnOneProcess(OneRawStep(job))));
    EXPECT_LT(CountParameters(job.model()).total, 300'000);
    return job;
  };
  const v1::JobSpec t5 = shrink(R"pb(
    model {
      architecture: ARCHITECTURE_T5
      num_decoder_layers: 2
      moe {
        experts_by_layer: [ 0, 24, 0, 24, 0, 24, 48, 48 ]
        gate: GATE_NOISY
        residual: true
      }
    }
    parallelism { stage_layers: [ 2, 4, 2 ] }
  )pb");
  EXPECT_EQ(t5.parallelism().encoder_stages(), 2);
  EXPECT_THAT(t5.parallelism().stage_layers(), ElementsAre(1, 2, 1));
  EXPECT_THAT(t5.model().moe().experts_by_layer(), ElementsAre(12, 0, 6, 12));

  const v1::JobSpec latent = shrink(R"pb(
    model {
      ffn_hidden_size: 3000
      latent_attention { query_rank: 256 kv_rank: 128 }
      moe {
        num_experts: 96
        top_k: 8
        num_groups: 8
        top_groups: 4
        dense_layers: 1
        num_shared_experts: 3
        selection_bias: true
      }
    }
  )pb");
  EXPECT_THAT(latent.model().moe().experts_by_layer(), ElementsAre(6, 0, 6));
  EXPECT_EQ(latent.model().moe().num_groups(), 2);
  EXPECT_TRUE(latent.model().has_latent_attention());

  const v1::JobSpec dense =
      shrink("model { ffn_hidden_size: 3000 moe { num_experts: 0 } } parallelism { expert: 1 }");
  EXPECT_EQ(dense.model().ffn_hidden_size(), 33);
}

}  // namespace
}  // namespace baton::cli
