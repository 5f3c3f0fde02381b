// Each term of a router against its formula, worked by hand or in plain loops.

#include "worker/moe/router.h"

#include <ATen/ops/eye.h>
#include <ATen/ops/tensor.h>

#include <cmath>
#include <string_view>
#include <vector>

#include "base/testing.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/testing.h"
#include "worker/moe/moe_layer.h"

namespace baton::moe {
namespace {

using ::baton::testing::ParseProto;
using kernels::Matches;
using nn::Tensor;
using Table = std::vector<std::vector<float>>;

Tensor Matrix(const Table& rows) {
  std::vector<float> values;
  for (const auto& row : rows) values.insert(values.end(), row.begin(), row.end());
  return at::tensor(values).view({std::ssize(rows), -1});
}

// The logits whose softmax, or whose sigmoid, is the table.
Tensor OfSoftmax(const Table& probabilities) { return Matrix(probabilities).log(); }
Tensor OfSigmoid(const Table& scores) { return Matrix(scores).logit(); }

v1::JobSpec JobOf(std::string_view settings, int experts) {
  auto job = ParseProto<v1::JobSpec>(R"pb(
    model {
      num_layers: 1
      num_attention_heads: 1
      num_kv_heads: 1
      head_dim: 2
      vocab_size: 2
      ffn_hidden_size: 3
      moe { expert_hidden_size: 2 }
    }
    parallelism { data: 1 tensor: 1 pipeline: 1 expert: 1 }
  )pb");
  job.mutable_model()->set_hidden_size(experts);
  job.mutable_model()->mutable_moe()->set_num_experts(experts);
  job.mutable_model()->mutable_moe()->MergeFrom(ParseProto<v1::Moe>(settings));
  return job;
}

// A router whose logits are its input.
class Bench {
 public:
  Bench(std::string_view settings, int experts)
      : job(JobOf(settings, experts)),
        groups(job, 0, [](auto&&...) { return nullptr; }),
        parameters(job, groups, at::kFloat) {
    Weight(Role::kRouter).copy_(at::eye(experts));
    const Tensor zeros = Weight(Role::kRouter).new_zeros({experts}, at::kDouble);
    account = {zeros.new_ones({}, at::kFloat), zeros.new_zeros({}), zeros.new_zeros({}), zeros,
               zeros.to(at::kLong)};
  }

  const Tensor& Weight(Role role) { return parameters.Get(role, 0).weight; }

  nn::TokenRows Rows(const Tensor& x) const {
    return {samples, x.size(0) / samples, real, mode, 7, 0, groups[schedules::Group::kTensor],
            at::kCPU};
  }

  // Returns each token's weight for each expert.
  Tensor Route(const Tensor& logits) {
    nn::Operations operations(kernels);
    Decision decision;
    const Router::Result result =
        Router(job.model().moe(), 0, parameters, groups[schedules::Group::kData])
            .Route(operations, logits, Rows(logits), account, decision);
    const auto tokens = real.defined() ? real.sum().item<int64_t>() : logits.size(0);
    loss = result.loss.defined() ? result.loss.item<double>() / std::max<int64_t>(tokens, 1) : 0;
    return logits.new_zeros(logits.sizes())
        .scatter_(1, decision.experts,
                  result.weight_of_slot.detach().take(decision.slot_of_choice));
  }

  double Loss(const Tensor& logits) {
    Route(logits);
    return loss;
  }

  const v1::JobSpec job;
  const comm::Groups groups;
  nn::ParameterStore parameters;
  const kernels::cpu::CpuKernels kernels;
  RouterAccount account;
  int64_t samples = 1;
  Tensor real;
  nn::Mode mode = nn::Mode::kTraining;
  // The mean over tokens, of the last Route.
  double loss = 0;
};

Tensor Mask(const std::vector<int>& bits) { return at::tensor(bits).to(at::kBool); }

TEST(RouterTest, TheBalanceLossAndTheZLossFollowTheirFormulasAndIgnorePadding) {
  const Tensor logits = OfSoftmax({{.5, .3, .2}, {.1, .3, .6}, {.7, .2, .1}}).add(2);
  // 0.1 * 3 / (2 * 2^2) * (0.6 + 2 * 0.6 + 0.8), and 0.01 * 2^2.
  for (const auto& [settings, expected] :
       {std::pair{"top_k: 2 aux_loss_coeff: 0.1", 0.0975}, {"top_k: 2 z_loss_coeff: 0.01", 0.04}}) {
    EXPECT_NEAR(Bench(settings, 3).Loss(logits.slice(0, 0, 2)), expected, 1e-7);
    Bench padded(settings, 3);
    padded.real = Mask({1, 1, 0});
    EXPECT_NEAR(padded.Loss(logits), expected, 1e-7);
    EXPECT_TRUE(Matches(padded.account.expert_load, at::tensor({1., 2., 1.})));
    padded.real = Mask({0, 0, 0});
    EXPECT_EQ(padded.Loss(logits), 0);
  }
}

TEST(RouterTest, ABalancedLayerGivesTheCoefficient) {
  Bench bench("top_k: 2 aux_loss_coeff: 0.01", 4);
  EXPECT_NEAR(bench.Loss(Matrix({{1, 1, 0, 0}, {0, 0, 1, 1}})), 0.01, 1e-8);
  EXPECT_EQ(bench.Loss(Matrix({{0, 0, 0, 0}}).slice(0, 0, 0)), 0);
}

TEST(RouterTest, SigmoidsWeighAsTheyAreAndBalanceNormalised) {
  const Tensor logits = OfSigmoid({{.8, .6, .2}, {.1, .4, .5}});
  Bench bench("score: SCORE_SIGMOID top_k: 2 aux_loss_coeff: 0.1", 3);
  EXPECT_TRUE(Matches(bench.Route(logits), Matrix({{.8, .6, 0}, {0, .4, .5}})));
  EXPECT_NEAR(bench.loss, 0.1 * 3 / 8 * ((.5 + .1) + 2 * (.375 + .4) + (.125 + .5)), 1e-7);
  EXPECT_TRUE(Matches(
      Bench("score: SCORE_SIGMOID top_k: 2 renormalize: true routed_scale: 6.3", 3).Route(logits),
      Matrix({{3.6, 2.7, 0}, {0, 2.8, 3.5}})));
}

TEST(RouterTest, EachScopeCountsOverItsOwnTokens) {
  const Tensor logits = OfSoftmax({{.9, .1}, {.7, .3}, {.2, .8}, {.6, .4}});
  EXPECT_NEAR(Bench("top_k: 1 aux_loss_coeff: 1", 2).Loss(logits), 2. / 16 * (3 * 2.4 + 1.6), 1e-6);

  Bench sequence("top_k: 1 aux_loss_coeff: 1 balance_scope: BALANCE_SCOPE_SEQUENCE", 2);
  sequence.samples = 2;
  EXPECT_NEAR(sequence.Loss(logits), (2. / 4 * 2 * 1.6 + 2. / 4 * (.8 + 1.2)) / 2, 1e-6);
  sequence.real = Mask({1, 0, 1, 1});
  EXPECT_NEAR(sequence.Loss(logits), (2 * .9 + 2. / 4 * (.8 + 1.2)) / 2, 1e-6);

  // The second microbatch's counts are the mean of (2, 0) and (1, 1).
  Bench global("top_k: 1 aux_loss_coeff: 1 balance_scope: BALANCE_SCOPE_GLOBAL", 2);
  EXPECT_NEAR(global.Loss(logits.slice(0, 0, 2)), 2. / 4 * 2 * 1.6, 1e-6);
  EXPECT_NEAR(global.Loss(logits.slice(0, 2)), 2. / 4 * (1.5 * .8 + .5 * 1.2), 1e-6);
}

TEST(RouterTest, TheBiasChangesTheChoiceButNotTheWeightOrTheBalanceLoss) {
  Bench bench("top_k: 1 aux_loss_coeff: 1 selection_bias: true", 2);
  bench.Weight(Role::kSelectionBias)[1].fill_(0.3);
  EXPECT_TRUE(Matches(bench.Route(OfSoftmax({{.6, .4}, {.7, .3}})), Matrix({{0, .4}, {.7, 0}})));
  EXPECT_NEAR(bench.loss, 2. / 4 * 2 * 1.3, 1e-6);
  EXPECT_TRUE(Matches(bench.account.expert_load, at::tensor({1., 1.})));
}

TEST(RouterTest, AGroupScoresByItsBestExperts) {
  const Tensor logits = OfSigmoid({{.9, .1, .2, .6, .5, .1}});
  const std::string groups = "score: SCORE_SIGMOID top_k: 2 num_groups: 2 top_groups: 1 ";
  EXPECT_TRUE(Matches(Bench(groups + "group_score_experts: 1", 6).Route(logits),
                      Matrix({{.9, 0, .2, 0, 0, 0}})));
  Bench biased(groups + "group_score_experts: 2 selection_bias: true", 6);
  biased.Weight(Role::kSelectionBias)[4].fill_(0.05);
  EXPECT_TRUE(Matches(biased.Route(logits), Matrix({{0, 0, 0, .6, .5, 0}})));
}

TEST(RouterTest, AFullExpertDropsByItsPolicy) {
  const Tensor logits = OfSoftmax({{.6, .4}, {.7, .3}, {.9, .1}, {.2, .8}, {.8, .2}});
  const auto first_expert = [&](const std::string& settings, nn::Mode mode = nn::Mode::kTraining) {
    Bench bench("top_k: 1 capacity_factor: 0.5 " + settings, 2);
    bench.mode = mode;
    const Tensor weights = bench.Route(logits);
    EXPECT_NEAR(weights[3][1].item<float>(), .8, 1e-6);
    if (mode == nn::Mode::kTraining) {
      EXPECT_EQ(bench.account.dropped.item<double>(), 5 - weights.count_nonzero().item<double>());
    }
    return weights.t().slice(0, 0, 1);
  };
  // The capacity is ceil(5 / 2 * 0.5) = 2.
  const std::string position = "drop_policy: DROP_POLICY_POSITION ";
  EXPECT_TRUE(Matches(first_expert(position), Matrix({{.6, .7, 0, 0, 0}})));
  EXPECT_TRUE(
      Matches(first_expert("drop_policy: DROP_POLICY_PROBABILITY"), Matrix({{0, 0, .9, 0, .8}})));
  EXPECT_TRUE(Matches(first_expert(position + "min_capacity: 3"), Matrix({{.6, .7, .9, 0, 0}})));
  EXPECT_TRUE(Matches(first_expert(position + "eval_capacity_factor: 1", nn::Mode::kEvaluation),
                      Matrix({{.6, .7, .9, 0, 0}})));
  EXPECT_TRUE(
      Matches(first_expert(position, nn::Mode::kGeneration), Matrix({{.6, .7, .9, 0, .8}})));
}

TEST(RouterTest, RandomDropsFallEvenly) {
  const Tensor kept = Bench("top_k: 1 capacity_factor: 1 drop_policy: DROP_POLICY_RANDOM", 2)
                          .Route(OfSoftmax({{.6, .4}}).repeat({4000, 1}))
                          .select(1, 0)
                          .gt(0);
  EXPECT_EQ(kept.sum().item<int>(), 2000);
  EXPECT_NEAR(kept.slice(0, 0, 2000).sum().item<int>(), 1000, 60);
}

TEST(RouterTest, GShardKeepsTheSecondExpertWithTwiceItsWeight) {
  Bench bench("gate: GATE_GSHARD top_k: 2 renormalize: true", 3);
  const Tensor logits = OfSoftmax({{.72, .18, .1}}).repeat({4000, 1});
  const Tensor draws =
      bench.kernels.Uniform(bench.Rows(logits).Keys(nn::Site::kSecondExpert), 0, 1);
  const Tensor weights = bench.Route(logits);
  EXPECT_NEAR(weights.select(1, 0).min().item<float>(), .8, 1e-6);
  EXPECT_TRUE(Matches(weights.slice(1, 1, 2), draws.le(2 * .2).mul(.2)));
  EXPECT_NEAR(weights.select(1, 1).count_nonzero().item<int>(), 1600, 100);
  bench.mode = nn::Mode::kEvaluation;
  EXPECT_EQ(bench.Route(logits).select(1, 1).count_nonzero().item<int>(), 4000);
}

TEST(RouterTest, JitterScalesTheInputInTrainingOnly) {
  Bench bench("gate: GATE_SWITCH top_k: 1 jitter: 0.1", 2);
  const Tensor logits = Matrix({{2, 0}}).repeat({4000, 1});
  const Tensor seen = bench.Route(logits).select(1, 0).logit();
  EXPECT_NEAR(seen.min().item<float>(), 1.8, 1e-3);
  EXPECT_NEAR(seen.max().item<float>(), 2.2, 1e-3);
  bench.mode = nn::Mode::kEvaluation;
  EXPECT_TRUE(Matches(bench.Route(logits).select(1, 0).logit(), logits.select(1, 0)));
}

double SquaredVariation(const std::vector<double>& values) {
  const Tensor x = at::tensor(values);
  return x.sub(x.mean()).square().sum().div(x.size(0) - 1).div(x.mean().square()).item<double>();
}

TEST(RouterTest, TheNoisyGateFollowsItsFormula) {
  Bench bench("gate: GATE_NOISY top_k: 2 renormalize: true aux_loss_coeff: 0.1", 4);
  bench.Weight(Role::kRouterNoise).copy_(at::eye(4).mul(-0.5));
  const Tensor clean = Matrix({{1, 0, -1, .5}, {0, 2, .3, -2}, {.1, .2, .3, .4}});
  const Tensor deviation = clean.mul(-0.5).exp().log1p().add(0.01);
  const Tensor draws = bench.kernels.Uniform(bench.Rows(clean).Keys(nn::Site::kGateNoise), 0, 4);
  const Tensor noisy = clean.addcmul(deviation, draws.mul(2).sub(1).erfinv(), std::sqrt(2));
  const Tensor sorted = std::get<0>(noisy.sort(1, /*descending=*/true));
  const Tensor chosen = noisy.ge(sorted.slice(1, 1, 2));
  const Tensor gates = noisy.where(chosen, -1e9).softmax(1);
  std::vector<double> importance(4);
  std::vector<double> load(4);
  for (int t = 0; t < 3; ++t) {
    for (int e = 0; e < 4; ++e) {
      const Tensor to_beat = sorted[t][chosen[t][e].item<bool>() ? 2 : 1];
      const auto z = clean[t][e].sub(to_beat).div(deviation[t][e]).item<double>();
      importance[e] += gates[t][e].item<double>();
      load[e] += std::erfc(-z / std::sqrt(2)) / 2;
    }
  }
  EXPECT_TRUE(Matches(bench.Route(clean), gates));
  EXPECT_NEAR(bench.loss, 0.1 * (SquaredVariation(importance) + SquaredVariation(load)), 1e-6);
  bench.mode = nn::Mode::kEvaluation;
  EXPECT_TRUE(Matches(bench.Route(clean), Bench("top_k: 2 renormalize: true", 4).Route(clean)));
}

TEST(MoeLayerTest, MixesExpertsSharedExpertsAndTheDenseMlp) {
  Bench bench("top_k: 1 num_shared_experts: 1 residual: true capacity_factor: 0.5", 2);
  for (int i = 0; const Role role :
                  {Role::kExpertGateUp, Role::kExpertDown, Role::kSharedGateUp, Role::kSharedDown,
                   Role::kDenseGateUp, Role::kDenseDown, Role::kResidualMixer}) {
    const Tensor weight = bench.Weight(role).view(-1);
    weight.copy_(weight.add(1).cumsum(0).add(++i).square().sin());
  }
  bench.Weight(Role::kFeedForwardNorm).fill_(1);
  const Tensor input = Matrix({{2, 1}, {-1, 3}, {3, .5}});
  nn::PhaseTimer timer;
  nn::Trace trace;
  nn::Chain chain(bench.kernels, timer, trace, "");
  const MoeLayer layer(bench.job, 0, bench.parameters, bench.groups);
  layer.AppendTo(chain, {1, [](nn::Operations&, const nn::Tensors& in) { return in; }},
                 bench.Rows(input), bench.account);
  chain.Push({input});
  chain.AdvanceForward();

  const Tensor x = input.mul(input.square().mean(1, /*keepdim=*/true).rsqrt());
  const auto mlp = [&](const Tensor& gate_up, const Tensor& down) {
    const Tensor gate = x.mm(gate_up[0].t());
    return gate.mul(gate.sigmoid()).mul(x.mm(gate_up[1].t())).mm(down.t());
  };
  // The first token is the less sure of the two that want expert 0, which has room for one.
  const Tensor weights = x.softmax(1).mul(Matrix({{0, 0}, {0, 1}, {1, 0}}));
  const Tensor shares = x.mm(bench.Weight(Role::kResidualMixer).t()).softmax(1);
  Tensor expected =
      input.add(mlp(bench.Weight(Role::kSharedGateUp), bench.Weight(Role::kSharedDown)))
          .addcmul(mlp(bench.Weight(Role::kDenseGateUp), bench.Weight(Role::kDenseDown)),
                   shares.slice(1, 1));
  for (const int e : {0, 1}) {
    expected.addcmul_(mlp(bench.Weight(Role::kExpertGateUp)[e], bench.Weight(Role::kExpertDown)[e]),
                      weights.slice(1, e, e + 1).mul(shares.slice(1, 0, 1)));
  }
  EXPECT_TRUE(Matches(chain.TakeAll()[0], expected));
}

TEST(DropoutTest, DropsItsShareAndKeepsTheMean) {
  const Bench bench("", 2);
  const Tensor ones = at::eye(1).expand({200, 100});
  const Tensor result = nn::Operations(bench.kernels)
                            .Dropout(ones, 0.2, bench.Rows(ones), nn::Site::kAttentionOutput);
  EXPECT_NEAR(result.eq(0).sum().item<double>(), 4000, 200);
  EXPECT_EQ(result.max().item<float>(), 1.25);
  EXPECT_FALSE(result[0].equal(result[1]));
}

}  // namespace
}  // namespace baton::moe
