#include "worker/moe/router.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/special_ndtri.h>

#include "spec/routing.h"
#include "worker/moe/router_loss.h"
#include "worker/moe/selection.h"

namespace baton::moe {
namespace {

using nn::Operations;
using nn::Site;
using nn::Tensor;

// The least deviation of the noisy gate's noise, as in FastMoE.
constexpr double kLeastDeviation = 1e-2;

// The small term is DeepSeek's: sigmoids can all be zero.
Tensor Normalized(const Tensor& x) { return x.div(x.sum(1, /*keepdim=*/true).add(1e-20)); }

// Keeps the order of positive numbers to 14 bits. A text that repeats itself gives tokens of equal
// probability, and without this the layout's rounding would choose which of them to drop.
Tensor Coarse(const Tensor& x) { return x.view(at::kInt).div(1 << 9, "floor"); }

Tensor AsColumn(const Tensor& mask) { return mask.defined() ? mask.unsqueeze(1) : mask; }

}  // namespace

Router::Router(const v1::Moe& settings, int layer, nn::ParameterStore& parameters,
               const comm::Communicator& data_group)
    : settings_(settings),
      data_group_(data_group),
      weight_(parameters.Get(Role::kRouter, layer)),
      noise_(parameters.Find(Role::kRouterNoise, layer)),
      selection_bias_(parameters.Find(Role::kSelectionBias, layer)) {}

double Router::CapacityFactor(const nn::TokenRows& rows) const {
  if (rows.mode == nn::Mode::kGeneration) return 0;
  return rows.training() || !settings_.has_eval_capacity_factor()
             ? settings_.capacity_factor()
             : settings_.eval_capacity_factor();
}

bool Router::HasFusedKernel(const nn::TokenRows& rows) const {
  return spec::SuitsFusedRouter(settings_) && CapacityFactor(rows) == 0 && !rows.real.defined();
}

Router::Result Router::Route(Operations& operations, const Tensor& x, const nn::TokenRows& rows,
                             const RouterAccount& account, Decision& decision) const {
  const Call call{operations, rows, account, decision};
  const bool first_time = !decision.made();
  Tensor input = x;
  if (const double jitter = rows.InTraining(settings_.jitter()); jitter > 0) {
    input = x.mul(operations.Uniform(rows.OwnKeys(Site::kJitter), x.size(1))
                      .mul_(2 * jitter)
                      .add_(1 - jitter));
  }
  const Tensor logits = operations.Linear(input, weight_);
  Result result =
      HasFusedKernel(rows) ? RouteFused(call, logits) : RouteInSteps(call, input, logits);
  if (settings_.has_routed_scale() && settings_.routed_scale() != 1) {
    result.weight_of_slot = result.weight_of_slot.mul(settings_.routed_scale());
  }
  if (first_time && result.loss.defined()) account.auxiliary_loss.add_(result.loss.variable_data());
  return result;
}

Router::Result Router::RouteFused(const Call& call, const Tensor& logits) const {
  Decision& decision = call.decision;
  const kernels::Routing routing =
      call.operations.Route(logits, {settings_.top_k(), settings_.renormalize()}, decision.experts);
  if (!decision.made()) {
    decision.experts = routing.experts;
    decision.token_of_slot = routing.token_of_slot;
    decision.slot_of_choice = routing.slot_of_choice;
    decision.counts = routing.counts;
    if (call.rows.training()) call.account.expert_load.add_(routing.counts);
    if (Balances(call.rows)) decision.balance_factors = FactorsOverScope(call, routing.counts);
  }
  const Tensor loss =
      Balances(call.rows) ? routing.probability_totals.dot(decision.balance_factors) : Tensor();
  return {routing.weight_of_slot, WithZLoss(call, loss, routing.log_sum_exp)};
}

Router::Result Router::RouteInSteps(const Call& call, const Tensor& input,
                                    const Tensor& logits) const {
  const nn::TokenRows& rows = call.rows;
  Decision& decision = call.decision;
  Tensor noisy_logits = logits;
  Tensor deviation;
  if (noise_ != nullptr && rows.training()) {
    deviation = at::softplus(call.operations.Linear(input, *noise_)).add(kLeastDeviation);
    noisy_logits = logits.addcmul(deviation, at::special_ndtri(call.operations.Uniform(
                                                 rows.OwnKeys(Site::kGateNoise), experts())));
  }
  const bool sigmoid = settings_.score() == v1::SCORE_SIGMOID;
  const Tensor scores = sigmoid ? noisy_logits.sigmoid() : noisy_logits.softmax(1);
  const Tensor probabilities = sigmoid ? Normalized(scores) : scores;

  const bool first_time = !decision.made();
  if (first_time) decision.experts = Choose(scores.detach());
  Tensor weights = scores.gather(1, decision.experts);
  if (settings_.renormalize()) weights = Normalized(weights);
  if (first_time) {
    decision.kept = Keep(call, probabilities.detach(), weights.detach());
    Settle(call, scores.detach());
  }

  Tensor loss;
  if (Balances(rows)) {
    loss = noise_ == nullptr
               ? probabilities.mul(decision.balance_factors).sum()
               : NoisyGateLoss({logits, noisy_logits, deviation, decision.experts, weights}, rows)
                     .mul(settings_.aux_loss_coeff());
  }
  if (rows.InTraining(settings_.z_loss_coeff()) > 0) {
    loss = WithZLoss(call, loss, logits.logsumexp(1));
  }
  if (decision.kept.defined()) weights = weights.where(decision.kept, 0);
  return {call.operations
              .Permute(weights.view({-1, 1}),
                       {decision.choice_of_slot, decision.slot_of_choice.view({-1, 1})})
              .squeeze(1),
          loss};
}

Tensor Router::Choose(const Tensor& scores) const {
  const Tensor biased = selection_bias_ == nullptr ? scores : scores.add(selection_bias_->weight);
  return Best(settings_.num_groups() > 1 ? LimitToGroups(settings_, biased) : biased,
              settings_.top_k());
}

Tensor Router::Keep(const Call& call, const Tensor& probabilities, const Tensor& weights) const {
  const nn::TokenRows& rows = call.rows;
  Tensor kept;
  if (CapacityFactor(rows) > 0) {
    kept = KeepWithinCapacity(call, probabilities);
  } else if (rows.real.defined()) {
    kept = AsColumn(rows.OwnReal()).expand_as(weights);
  }
  if (settings_.gate() != v1::GATE_GSHARD || !rows.training()) return kept;
  const Tensor lucky =
      weights.mul(2).ge(call.operations.Uniform(rows.OwnKeys(Site::kSecondExpert), 1));
  lucky.select(1, 0).fill_(true);
  return kept.defined() ? lucky.logical_and(kept) : lucky;
}

// An expert's capacity spans the microbatch, so every tensor rank decides for all of it.
Tensor Router::KeepWithinCapacity(const Call& call, const Tensor& probabilities) const {
  const nn::TokenRows& rows = call.rows;
  const Tensor& own = call.decision.experts;
  const at::NoGradGuard no_gradients;
  const auto whole = [&](const Tensor& part) {
    return Operations::AllGather(part, rows.tensor_group);
  };
  Tensor priority;
  if (settings_.drop_policy() == v1::DROP_POLICY_RANDOM) {
    priority = call.operations.Uniform(rows.Keys(Site::kDropOrder), settings_.top_k());
  } else if (settings_.drop_policy() != v1::DROP_POLICY_POSITION) {
    priority = whole(Coarse(probabilities.gather(1, own)));
  }
  const Tensor tokens =
      rows.real.defined() ? rows.real.sum() : own.new_full({}, rows.samples * rows.length);
  const Tensor capacity = tokens.to(at::kDouble)
                              .mul(settings_.top_k())
                              .div(experts())
                              .mul(CapacityFactor(rows))
                              .ceil()
                              .clamp_min(settings_.min_capacity())
                              .to(at::kLong);
  return rows.tensor_group.OwnPart(
      WithinCapacity(whole(own), AsColumn(rows.real), priority, capacity, experts()));
}

// Completes a decision whose choices are made, and reports it.
void Router::Settle(const Call& call, const Tensor& scores) const {
  Decision& decision = call.decision;
  const Slots slots = SortByExpert(decision.experts, decision.kept, experts());
  decision.choice_of_slot = slots.choice_of_slot;
  decision.slot_of_choice = slots.slot_of_choice;
  decision.token_of_slot = slots.choice_of_slot.div(settings_.top_k(), "floor");
  decision.counts = Tally(decision.experts, decision.kept, experts()).sum(0);
  if (!call.rows.training()) return;

  const Tensor real = AsColumn(call.rows.OwnReal());
  Tensor tally = Tally(decision.experts, real, experts());
  const Tensor load = tally.sum(0);
  call.account.expert_load.add_(load);
  call.account.dropped.add_(load.sub(decision.counts).sum());
  if (!Balances(call.rows) || noise_ != nullptr) return;

  if (selection_bias_ != nullptr || settings_.num_groups() > 1) {
    tally = Tally(Best(scores, settings_.top_k()), real, experts());
  }
  const Tensor factors =
      settings_.balance_scope() == v1::BALANCE_SCOPE_SEQUENCE
          ? SequenceBalanceFactors(tally, call.rows).mul(settings_.aux_loss_coeff())
          : FactorsOverScope(call, tally.sum(0));
  decision.balance_factors = real.defined() ? factors.mul(real) : factors;
}

// From the counts of this rank's rows.
Tensor Router::FactorsOverScope(const Call& call, const Tensor& counts) const {
  Tensor all = counts.clone();
  call.rows.tensor_group.AllReduce(all).Wait();
  if (settings_.balance_scope() == v1::BALANCE_SCOPE_GLOBAL) {
    data_group_.AllReduce(all).Wait();
    all = call.account.running_counts.add_(all);
  }
  return BalanceFactors(all).mul_(settings_.aux_loss_coeff());
}

Tensor Router::WithZLoss(const Call& call, const Tensor& loss, const Tensor& log_sum_exp) const {
  const double coefficient = call.rows.InTraining(settings_.z_loss_coeff());
  if (coefficient == 0) return loss;
  const Tensor term = ZLoss(log_sum_exp, call.rows).mul(coefficient);
  return loss.defined() ? loss.add(term) : term;
}

}  // namespace baton::moe
