#include "worker/engine/trainer.h"

#include <ATen/ops/arange.h>

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "base/testing.h"
#include "kernels/testing.h"
#include "worker/engine/experiment.h"

namespace baton::engine {
namespace {

using ::baton::testing::ParseProto;
using kernels::Matches;
using nn::Tensor;
using ::testing::ElementsAre;

constexpr std::string_view kMtp = "model { mtp { depth: 2 loss_coeff: 0.3 } }";
constexpr std::string_view kFiveLayers = "model { num_layers: 5 }";

using TrainerTest = OnEachDevice;

TEST_P(TrainerTest, DataAndExpertLayoutsMatchAtEveryZeroStage) {
  for (const auto& [data, expert] : {std::pair{1, 1}, {2, 1}, {2, 2}, {4, 1}, {4, 2}, {4, 4}}) {
    for (const int zero_stage : {0, 1, 2, 3}) {
      ExpectMatchesOneRank(Experiment().On(data, expert, zero_stage));
    }
  }
}

TEST_P(TrainerTest, TokensThatChooseSeveralExpertsOfOneRankMatch) {
  const Experiment many = Experiment().With("model { moe { num_experts: 12 top_k: 5 } }");
  ExpectMatchesOneRank(many.On(2, 2));
  ExpectMatchesOneRank(many.On(4, 4).With(
      "model { activation_dropout: 0.2 moe { capacity_factor: 0.5 min_capacity: 1 } }"));
}

TEST_P(TrainerTest, TensorLayoutsMatchWithAnOddVocabulary) {
  ExpectMatchesOneRank(Experiment().With(kTensor));
  ExpectMatchesOneRank(Experiment().With("parallelism { tensor: 4 expert: 2 }"));
  for (const int zero_stage : {0, 1, 2, 3}) {
    ExpectMatchesOneRank(Experiment().On(2, 4, zero_stage).With(kTensor));
  }
  // Large enough for the cut to be moved to a multiple of 8.
  ExpectMatchesOneRank(Experiment().With(kTensor).With("model { vocab_size: 131 }"));
}

TEST_P(TrainerTest, EveryScheduleMatches) {
  for (const std::string_view schedule : kSchedules) {
    const Experiment experiment = Experiment().With(kFiveLayers).With(schedule);
    ExpectMatchesOneRank(experiment);
    ExpectMatchesOneRank(
        experiment.On(2, 2, 0).With(kTied).With("training { recompute: RECOMPUTE_EXPERTS }"));
    ExpectMatchesOneRank(experiment.On(2, 4).With(kTensor).With(kMtp).With(
        "training { recompute: RECOMPUTE_LAYERS }"));
  }
}

TEST_P(TrainerTest, StagesMayBeUnevenOrHoldNoLayer) {
  const Experiment experiment = Experiment().With(kFiveLayers).With(kTied).With(kMtp);
  ExpectMatchesOneRank(experiment.With("parallelism { pipeline: 4 stage_layers: [0, 1, 4, 0] }"));
  ExpectMatchesOneRank(
      experiment.With(kSchedules[4]).With("parallelism { stage_layers: [1, 3, 1, 0] }"));
}

TEST_P(TrainerTest, SharedTablesAndRecomputationMatchAtEveryZeroStage) {
  for (const int zero_stage : {0, 1, 2, 3}) {
    const Experiment experiment = Experiment().On(4, 2, zero_stage).With(kMtp);
    ExpectMatchesOneRank(experiment.With("training { recompute: RECOMPUTE_EXPERTS }"));
    ExpectMatchesOneRank(experiment.With(kTied).With("training { recompute: RECOMPUTE_LAYERS }"));
  }
}

TEST_P(TrainerTest, TheDevicesOwnBackendCarriesAStep) {
  for (const int zero_stage : {1, 3}) {
    Experiment experiment = Experiment().On(1, 1, zero_stage);
    experiment.connect_single_ranks = true;
    ExpectMatchesOneRank(experiment);
  }
}

TEST_P(TrainerTest, NormsAndTheCountOfZerosSeeEachElementOnce) {
  const Experiment experiment = Experiment().On(2, 2).With(kTensor).With(kSchedules[0]).With(kMtp);
  for (const bool largest : {false, true}) {
    const Observation seen = ExpectMatchesOneRank(experiment.With(
        largest ? "optimizer { grad_norm_type: NORM_INF clip_grad_norm: 0.01 }" : ""));
    double squares = 0;
    double magnitude = 0;
    int64_t zeros = 0;
    for (const auto& [name, gradient] : seen.gradients) {
      squares += gradient.square().sum().item<double>();
      magnitude = std::max(magnitude, gradient.abs().max().item<double>());
      zeros += gradient.eq(0).sum().item<int64_t>();
    }
    EXPECT_GT(zeros, 0);
    for (const RankObservation& rank : seen.ranks) {
      const v1::StepMetrics& metrics = rank.outcome.metrics;
      EXPECT_NEAR(metrics.grad_norm(), largest ? magnitude : std::sqrt(squares), 1e-5);
      EXPECT_EQ(metrics.grad_norm(), seen.metrics().grad_norm());
      EXPECT_EQ(metrics.zero_gradients(), zeros);
    }
  }
}

TEST_P(TrainerTest, ZeroOneKeepsEachMomentOnOneRank) {
  const int64_t total = CountParameters(Experiment().job.model()).total;
  int64_t sum = 0;
  for (const RankObservation& rank : ObserveOnDevice(Experiment().On(4, 2)).ranks) {
    EXPECT_LT(rank.moment_elements, total * 0.26);
    sum += rank.moment_elements;
  }
  EXPECT_EQ(sum, total);
  EXPECT_EQ(ObserveOnDevice(Experiment().On(2, 1, 0)).ranks[1].moment_elements, total);
}

TEST_P(TrainerTest, ExpertsStartDifferent) {
  const Tensor experts = ObserveOnDevice(Experiment().On(4, 4)).initial.at("layers.0.moe.down");
  for (int i = 1; i < 4; ++i) EXPECT_FALSE(experts[i].equal(experts[i - 1]));
}

TEST_P(TrainerTest, EveryStagesRouterLearnsFromBothLosses) {
  const Experiment experiment = Experiment().On(2, 2).With(kSchedules[0]);
  const Observation with = ExpectMatchesOneRank(experiment);
  const Observation without =
      ExpectMatchesOneRank(experiment.With("model { moe { aux_loss_coeff: 0 z_loss_coeff: 0 } }"));
  EXPECT_EQ(without.metrics().aux_loss(), 0);
  for (const char* router : {"layers.0.moe.router", "layers.1.moe.router"}) {
    EXPECT_GT(without.gradients.at(router).abs().max().item<float>(), 1e-3);
    EXPECT_FALSE(Matches(with.gradients.at(router), without.gradients.at(router), 1e-2));
  }
}

TEST_P(TrainerTest, RanksMayHaveUnequalTargets) {
  for (const int on_first_rank : {3, 0}) {
    const Experiment experiment = Experiment().On(2, 2).With(kMtp).With(kTensor);
    const Tensor by_rank = experiment.batch.targets.view({-1, 2, 8}).transpose(0, 1);
    const Tensor place = at::arange(32).view({4, 8});
    by_rank[0].masked_fill_(place.ge(on_first_rank), nn::kIgnoredTarget);
    by_rank[1].masked_fill_(place.ge(16 - on_first_rank), nn::kIgnoredTarget);
    ExpectMatchesOneRank(experiment);
  }
}

TEST_P(TrainerTest, RanksThatReceiveNoTokensTakePart) {
  for (const int expert_ranks : {2, 4}) {
    Experiment experiment =
        Experiment().On(4, expert_ranks).With("model { moe { top_k: 1 renormalize: false } }");
    // Equal scores send every token to expert 0.
    experiment.edit = [](const optimizer::Slice& slice) {
      if (slice.parameter->declaration.role == Role::kRouter) slice.state.master.zero_();
    };
    const Observation seen = ExpectMatchesOneRank(experiment);
    EXPECT_THAT(seen.metrics().expert_load(0).tokens(), ElementsAre(64, 0, 0, 0));
    EXPECT_EQ(seen.gradients.at("layers.0.moe.down").slice(0, 1).abs().max().item<float>(), 0);
  }
}

TEST_P(TrainerTest, OneExpertsOverflowInOneStageMakesEveryRankSkip) {
  for (const char* norm : {"", "optimizer { grad_norm_type: NORM_INF }"}) {
    Experiment experiment = Experiment().On(4, 4).With(kSchedules[0]).With(norm);
    experiment.edit = [](const optimizer::Slice& slice) {
      const nn::Parameter& parameter = *slice.parameter;
      if (parameter.declaration.name == "layers.1.moe.down" && parameter.box.offsets[0] == 3) {
        slice.state.master.fill_(std::numeric_limits<float>::infinity());
      }
    };
    const Observation seen = ObserveOnDevice(experiment);
    for (const RankObservation& rank : seen.ranks) EXPECT_TRUE(rank.outcome.metrics.skipped());
    for (const auto& [name, weight] : seen.initial)
      EXPECT_TRUE(seen.updated.at(name).equal(weight));
  }
}

TEST_P(TrainerTest, OneRanksWishReachesAll) {
  Experiment experiment = Experiment().On(2, 2).With(kSchedules[0]);
  for (const int stopping : {-1, 0, 3, 4}) {
    experiment.stopping_rank = stopping;
    for (const RankObservation& rank : ObserveOnDevice(experiment).ranks) {
      EXPECT_EQ(rank.outcome.wishes.stop, stopping == 0 || stopping == 3);
      EXPECT_EQ(rank.outcome.wishes.save, stopping == 3 || stopping == 4);
    }
  }
}

TEST_P(TrainerTest, AnInputGradientLeavesTheProductsWeightsAlone) {
  Experiment experiment;
  experiment.program = ParseProto<v1::Program>(R"pb(
    instructions { forward {} }
    instructions { input_gradient {} }
    instructions { reduce_gradients {} }
  )pb");
  for (const auto& [name, gradient] : ObserveOnDevice(experiment).gradients) {
    EXPECT_EQ(gradient.any().item<bool>(), name == "embedding" || name.ends_with("norm")) << name;
  }
}

// One letter for each collective of a rank.
std::string Letters(const RankObservation& rank) {
  std::string letters;
  for (const schedules::Operation& operation : rank.issued) {
    const auto& label = std::get<schedules::Collective>(operation).label;
    if (label.starts_with("all-to-all")) letters += 'a';
    if (label.starts_with("reduce-scatter")) letters += 'R';
  }
  return letters;
}

TEST_P(TrainerTest, BucketsAreReducedDuringTheLastBackward) {
  const Experiment experiment =
      Experiment().On(2, 2).With("training { micro_batch_size: 2 } parallelism { bucket_size: 1 }");
  // A layer's forward has counts, seats, weights, tokens and outputs, and its backward the last
  // three.
  const std::string forward(10, 'a');
  const std::string layer(3, 'a');
  // The head, each layer and the embedding leave as soon as the second backward has passed them.
  EXPECT_EQ(
      Letters(ObserveOnDevice(experiment).ranks[0]),
      absl::StrCat(forward, layer, layer, forward, "R", layer, "R", layer, "RR", forward, forward));
}

TEST_P(TrainerTest, Bf16StaysCloseToFp32AndKeepsFp32MasterWeights) {
  // bf16 may flip a near tie between experts, which choosing all of them rules out.
  const Experiment all_experts = Experiment().With("model { moe { top_k: 4 } }");
  const Observation expected = Observe(all_experts);
  for (const Experiment& experiment : {all_experts.On(2, 2), all_experts.On(2, 2, 3).With(kTensor),
                                       all_experts.With(kSchedules[2])}) {
    const Observation seen = ObserveOnDevice(experiment.With(kBf16));
    ExpectSame(seen, expected, /*tolerance=*/0.1);
    const Tensor& master = seen.updated.at("layers.0.moe.down");
    EXPECT_FALSE(master.to(at::kBFloat16).to(at::kFloat).equal(master));
  }
}

TEST_P(TrainerTest, TheSameLayoutGivesTheSameBits) {
  for (const Experiment& experiment :
       {Experiment().On(2, 2).With(kTensor).With(kSchedules[2]), Experiment().With(kBf16)}) {
    const Observation first = ObserveOnDevice(experiment);
    const Observation second = ObserveOnDevice(experiment);
    for (const auto& [name, gradient] : first.gradients) {
      EXPECT_TRUE(second.gradients.at(name).equal(gradient)) << name;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, TrainerTest, ::testing::ValuesIn(OnEachDevice::Devices()),
                         [](const auto& info) { return v1::Device_Name(info.param); });

}  // namespace
}  // namespace baton::engine
