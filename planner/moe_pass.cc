#include "planner/moe_pass.h"

#include <algorithm>

#include "planner/footprints.h"

namespace baton::planner {

double MoePass::Arrivals() const {
  const double ranks = pass_.job.parallelism().expert();
  const v1::Moe& moe = pass_.model.moe();
  // No rank can receive more than all its group's tokens, once for each of its experts.
  double most = ranks * std::min(s_.rows, s_.own_tokens * own_experts_);
  if (exchanges_ && moe.capacity_factor() > 0) {
    most = std::min(most, std::max(s_.rows * moe.capacity_factor(),
                                   moe.min_capacity() * s_.experts / s_.tensor));
  }
  return std::min(s_.rows * pass_.allowances.routing_skew, most);
}

void MoePass::Forward() {
  Route();
  ToExperts();
  Experts();
  if (pass_.recompute == v1::RECOMPUTE_EXPERTS)
    pass_.Drop(hidden_copies_ * expert_hidden_ - remade_);
  FromExperts();
}

void MoePass::Backward() {
  ToExperts();
  if (pass_.recompute == v1::RECOMPUTE_EXPERTS) {
    Experts();
    pass_.Drop(received_);
  }
  ExpertsBackward();
  FromExperts();
  RouteBackward();
}

void MoePass::ToExperts() {
  if (!exchanges_) return;
  pass_.Take(sent_ + received_);
  pass_.EndTurn();
  pass_.Drop(sent_);
}

void MoePass::FromExperts() {
  if (!exchanges_) return;
  pass_.Take(sent_);
  pass_.EndTurn();
  pass_.Drop(received_);
  pass_.Replace(sent_, pass_.own);
}

void MoePass::Route() {
  pass_.Norm();
  pass_.Borrow(router_input_);
  pass_.Replace(scores_, 2 * scores_);  // The probabilities stay, and the logits go.
  pass_.Forward(BesideExperts(pass_.model, s_));
}

void MoePass::RouteBackward() {
  pass_.Backward(BesideExperts(pass_.model, s_));
  pass_.Replace(scores_, scores_);
  pass_.Take(pass_.own);
  pass_.Borrow(2 * router_input_);
  pass_.DropOperands(scores_ + pass_.own);
  pass_.Drop(pass_.own);  // The router's and the experts' gradients are added.
  pass_.NormBackward();
  // The residual's gradient, which without an exchange is also an operand of the experts.
  if (exchanges_ || !pass_.defer) pass_.Drop(pass_.own);
}

// Keeps what the activation needs, and leaves the output.
void MoePass::Experts() {
  pass_.Take(gathered_);
  pass_.Product(gate_up_);
  pass_.Drop(gathered_);
  pass_.Take(hidden_copies_ * expert_hidden_ - gate_up_);
  pass_.Product(by_slot_);
  Sum();
  pass_.Drop(remade_);
}

void MoePass::Sum() {
  if (permutes_) pass_.Take(received_);
  pass_.Drop(permutes_ ? by_slot_ : by_slot_ - received_);
}

void MoePass::ExpertsBackward() {
  // A GPU's grouped product gives a whole weight gradient before it is added to the fp32 one.
  const double matrices = pass_.allowances.kernel_temporaries
                              ? own_experts_ * s_.expert_hidden * s_.hidden * s_.element
                              : 0;
  // Without an exchange, the experts' input and their output's gradient are others' too.
  const double arrived = exchanges_ ? received_ : 0;
  pass_.Take(remade_ + gathered_);
  pass_.Product(expert_hidden_);
  pass_.Borrow(matrices);
  pass_.Drop(gathered_);
  pass_.DropOperands(arrived + expert_hidden_);
  pass_.Take(gate_up_);
  pass_.Drop(hidden_copies_ * expert_hidden_);
  pass_.Product(by_slot_);
  Sum();
  pass_.Borrow(pass_.defer ? 0 : gathered_ + 2 * matrices);
  pass_.DropOperands(gate_up_ + arrived);
}

}  // namespace baton::planner
