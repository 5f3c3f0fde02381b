// Whole steps of the models and routers other than the plain one.

#include <ATen/ops/arange.h>

#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/testing.h"
#include "checkpoint/random_weights.h"
#include "kernels/testing.h"
#include "worker/engine/experiment.h"
#include "worker/engine/predictor.h"

namespace baton::engine {
namespace {

using kernels::Matches;
using nn::Tensor;

constexpr std::string_view kPairs = "training { micro_batch_size: 2 }";

std::string Moe(std::string_view settings) {
  return absl::StrCat("model { ffn_hidden_size: 20 moe { ", settings, " } }");
}

std::string Split(int stages) {
  return absl::StrCat("parallelism { encoder_stages: ", stages, " }");
}

using ModelsTest = OnEachDevice;

TEST_P(ModelsTest, T5MatchesAtEveryZeroStage) {
  const Experiment t5 = Experiment().AsT5().With(kDropout);
  for (const int zero_stage : {0, 1, 2, 3}) {
    ExpectMatchesOneRank(t5.On(2, 2, zero_stage).With(kPairs).With(kLayers));
    ExpectMatchesOneRank(t5.On(2, 4, zero_stage).With(kTensor).With(kTied));
  }
}

TEST_P(ModelsTest, T5MatchesUnderEverySchedule) {
  for (int i = 0; const std::string_view schedule : kSchedules) {
    const bool chunked =
        schedule.find("1F1B") == schedule.npos && schedule.find("ZERO") == schedule.npos;
    const Experiment t5 = Experiment().AsT5().With(schedule).With(kDropout);
    ExpectMatchesOneRank(t5.With(Split(1)));
    ExpectMatchesOneRank(t5.With(Split(chunked ? 2 : 1))
                             .On(2, 2, i++ % 2)
                             .With(kTied)
                             .With(Moe("layer_interval: 2"))
                             .With(kExperts));
    ExpectMatchesOneRank(t5.With(Split(chunked ? 3 : 1)).On(1, 2).With(kTensor).With(kLayers));
  }
}

TEST_P(ModelsTest, T5StagesMayHoldOnlyTheEndOfAStack) {
  const Experiment t5 = Experiment().AsT5().With(kTied).With("parallelism { pipeline: 4 }");
  ExpectMatchesOneRank(t5.With(Split(2)).With("parallelism { stage_layers: [0, 2, 3, 0] }"));
  ExpectMatchesOneRank(t5.With(Split(2)).With("parallelism { stage_layers: [2, 0, 0, 3] }"));
  ExpectMatchesOneRank(t5.With(Split(1)).With("parallelism { stage_layers: [2, 1, 1, 1] }"));
}

TEST_P(ModelsTest, BothOfT5sStacksLearnFromTheBalanceLoss) {
  const Experiment t5 = Experiment().AsT5().With(kSchedules[0]).With(Split(1));
  const Observation with = ObserveOnDevice(t5.With(Moe("aux_loss_coeff: 0.01 z_loss_coeff: 0")));
  const Observation without = ObserveOnDevice(t5.With(Moe("aux_loss_coeff: 0 z_loss_coeff: 0")));
  for (const char* router : {"layers.0.moe.router", "layers.4.moe.router"}) {
    EXPECT_FALSE(Matches(with.gradients.at(router), without.gradients.at(router), 1e-3)) << router;
  }
  // A balanced layer gives the coefficient, and these are not far from it.
  EXPECT_NEAR(with.metrics().encoder_aux_loss(), 2 * 0.0125, 2 * 0.0025);
  EXPECT_NEAR(with.metrics().decoder_aux_loss(), 3 * 0.015, 3 * 0.005);
  EXPECT_DOUBLE_EQ(with.metrics().aux_loss(),
                   with.metrics().encoder_aux_loss() + with.metrics().decoder_aux_loss());
}

TEST_P(ModelsTest, MorePaddingChangesNothing) {
  const Experiment t5 = Experiment().AsT5().With(kPairs).With(
      Moe("capacity_factor: 1 balance_scope: BALANCE_SCOPE_SEQUENCE"));
  Experiment longer = t5.With("data { sequence_length: 16 decoder_length: 8 }");
  longer.batch = t5.batch.Map([](const Tensor& x) {
    const Tensor twice = x.repeat({1, 2});
    twice.slice(1, x.size(1)).fill_(model::kPadding);
    return twice;
  });
  ExpectSame(ObserveOnDevice(longer), Observe(t5));
}

TEST_P(ModelsTest, EveryRouterMatches) {
  for (const std::string_view settings : {
           "score: SCORE_SIGMOID selection_bias: true bias_update_rate: 0.01 num_groups: 2 "
           "top_groups: 1 group_score_experts: 2 routed_scale: 2.5 num_shared_experts: 2 "
           "balance_scope: BALANCE_SCOPE_SEQUENCE dense_layers: 1",
           "capacity_factor: 0.8 eval_capacity_factor: 1 drop_policy: DROP_POLICY_PROBABILITY",
           "capacity_factor: 0.8 drop_policy: DROP_POLICY_RANDOM",
           "gate: GATE_SWITCH top_k: 1 renormalize: false jitter: 0.1 capacity_factor: 1 "
           "drop_policy: DROP_POLICY_POSITION",
           "gate: GATE_GSHARD capacity_factor: 1.2 drop_policy: DROP_POLICY_POSITION",
           "gate: GATE_NOISY",
           "num_experts: 8 experts_by_layer: [4, 8] residual: true",
       }) {
    const Experiment experiment = Experiment().With(kPairs).With(Moe(settings));
    ExpectMatchesOneRank(experiment.On(2, 4, 3).With(kTensor).With(kLayers));
    ExpectMatchesOneRank(experiment.On(2, 2).With(kSchedules[2]).With(kDropout));
    // Tensor ranks then share one sequence.
    ExpectMatchesOneRank(Experiment().With(Moe(settings)).With(kTensor));
  }
}

TEST_P(ModelsTest, DenseModelsAndLatentAttentionMatch) {
  for (const Experiment& experiment :
       {Experiment().With(Moe("num_experts: 0")).With("model { activation: ACTIVATION_GELU }"),
        Experiment().With(kLatent).With("model { activation: ACTIVATION_GEGLU mtp { depth: 1 } }"),
        Experiment().With(kLatent).With("model { latent_attention { query_rank: 0 } }")}) {
    ExpectMatchesOneRank(experiment.On(2, 1, 3).With(kTensor).With(kDropout).With(kLayers));
    ExpectMatchesOneRank(experiment.With(kSchedules[2]).With(kTensor));
  }
}

TEST_P(ModelsTest, AGlobalBalanceLossCountsOverTheDataRanks) {
  const Experiment global = Experiment().With(Moe("balance_scope: BALANCE_SCOPE_GLOBAL"));
  ExpectSame(ObserveOnDevice(global.On(4, 2).With(kPairs).With(kLayers)),
             Observe(Experiment().With("training { micro_batch_size: 8 }")));
}

TEST_P(ModelsTest, TheBiasMovesOnceAStepAgainstTheLoad) {
  const Experiment experiment =
      Experiment().On(2, 2).With(Moe("selection_bias: true bias_update_rate: 0.001"));
  for (const std::string_view recompute : {std::string_view(), kLayers}) {
    const Observation seen = ExpectMatchesOneRank(experiment.With(recompute));
    const Tensor bias = seen.updated.at("layers.1.moe.selection_bias");
    int64_t total = 0;
    for (int i = 0; const int64_t tokens : seen.metrics().expert_load(1).tokens()) {
      EXPECT_EQ(bias[i++].item<float>(), 0.001F * ((tokens < 32) - (tokens > 32)));
      total += tokens;
    }
    EXPECT_EQ(total, 64 * 2);
    EXPECT_TRUE(bias.any().item<bool>());
  }
}

TEST_P(ModelsTest, EachDropoutChangesWithTheStepAndSparesEvaluation) {
  Experiment plain = Experiment().AsT5().With(Moe("dense_layers: 1"));
  // An update too small to matter leaves the evaluation on the initial weights.
  plain = plain.With("optimizer { epsilon: 1e30 weight_decay: 0 }");
  const Observation without = ObserveOnDevice(plain);
  for (const char* key : {"dropout", "attention_dropout", "activation_dropout"}) {
    Experiment experiment = plain.With(absl::StrCat("model { ", key, ": 0.3 }"));
    const Observation first = ObserveOnDevice(experiment);
    ++experiment.step;
    EXPECT_NE(first.metrics().lm_loss(), without.metrics().lm_loss()) << key;
    EXPECT_NE(first.metrics().lm_loss(), ObserveOnDevice(experiment).metrics().lm_loss()) << key;
    EXPECT_EQ(first.ranks[0].evaluation, without.ranks[0].evaluation) << key;
    // Dropping nothing takes the path of dropout to the result without it.
    ExpectSame(ObserveOnDevice(plain.With(absl::StrCat("model { ", key, ": 1e-9 }"))), without);
  }
}

TEST_P(ModelsTest, Bf16StaysCloseToFp32) {
  // Rounding grows with every layer of unscaled attention.
  constexpr std::string_view kShallow =
      "model { num_layers: 1 num_decoder_layers: 1 activation: ACTIVATION_GEGLU }";
  const std::string all_experts = Moe("top_k: 4 score: SCORE_SIGMOID residual: true");
  for (const Experiment& model :
       {Experiment().AsT5().With(kShallow), Experiment().With(kLatent).With(kDropout)}) {
    const Experiment experiment = model.With(all_experts);
    ExpectSame(ObserveOnDevice(experiment.On(2, 2).With("precision { dtype: DTYPE_BF16 }")),
               Observe(experiment), /*tolerance=*/0.1);
  }
}

TEST_P(ModelsTest, AMaskedDocumentDoesNotSeeTheOneBefore) {
  Experiment experiment = Experiment().With(kPairs);
  model::Samples& batch = experiment.batch;
  batch.documents = at::arange(8, at::kLong).ge(3).to(at::kLong).repeat({8, 1});
  ExpectMatchesOneRank(experiment.On(2, 2).With(kTensor).With(kSchedules[0]).With(kLayers));

  experiment.job.set_device(GetParam());
  ASSERT_OK_AND_ASSIGN(const Device device, Device::Open(experiment.job, 0));
  ASSERT_OK_AND_ASSIGN(const auto predictor,
                       Predictor::Load(experiment.job, device, checkpoint::RandomWeights(5, 0.2)));
  const Tensor alone = predictor->Logits({batch.tokens.slice(1, 3), {}});
  EXPECT_TRUE(Matches(predictor->Logits(batch).slice(1, 3), alone));
  batch.tokens.slice(1, 0, 3).fill_(5);
  EXPECT_TRUE(Matches(predictor->Logits(batch).slice(1, 3), alone));
  EXPECT_FALSE(Matches(predictor->Logits({batch.tokens, {}}).slice(1, 3), alone, 1e-2));
}

TEST_P(ModelsTest, AContinuationGivesTheLogitsOfTheWholeSequence) {
  for (Experiment experiment : {Experiment(), Experiment().With(kLatent), Experiment().AsT5()}) {
    experiment.job.set_device(GetParam());
    ASSERT_OK_AND_ASSIGN(const Device device, Device::Open(experiment.job, 0));
    ASSERT_OK_AND_ASSIGN(const auto predictor, Predictor::Load(experiment.job, device,
                                                               checkpoint::RandomWeights(5, 0.2)));
    const model::Samples one =
        experiment.batch.Map([](const Tensor& x) { return x.slice(0, 4, 5); });
    const Tensor whole = predictor->Logits(one)[0];
    const Predictor::Continuation next = predictor->Begin(one.encoder_tokens);
    for (const auto& [begin, end] : {std::pair{0, 1}, {1, 3}, {3, 4}}) {
      EXPECT_TRUE(Matches(next(one.tokens.slice(1, begin, end)), whole[end - 1]));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, ModelsTest, ::testing::ValuesIn(OnEachDevice::Devices()),
                         [](const auto& info) { return v1::Device_Name(info.param); });

}  // namespace
}  // namespace baton::engine
