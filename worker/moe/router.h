#ifndef BATON_WORKER_MOE_ROUTER_H_
#define BATON_WORKER_MOE_ROUTER_H_

#include "baton/v1/job.pb.h"
#include "worker/comm/communicator.h"
#include "worker/nn/operations.h"
#include "worker/nn/parameter.h"
#include "worker/nn/token_rows.h"

namespace baton::moe {

// Where a router reports, and what it needs of the step. All are on the device, and only training
// uses them.
struct RouterAccount {
  // The gradient of the auxiliary loss: one over the step's tokens.
  nn::Tensor loss_gradient = {};
  // fp64 sums that the router adds to: two scalars, and one for each expert.
  nn::Tensor auxiliary_loss = {};
  nn::Tensor dropped = {};
  nn::Tensor expert_load = {};
  // int64 [experts]: the global balance loss's counts over the step so far.
  nn::Tensor running_counts = {};
};

// What a router decided for this tensor rank's part of one microbatch. The layer's later segments,
// their backward and any recomputation all follow it.
struct Decision {
  nn::Tensor experts;  // [tokens, top_k]
  // The same shape: false for padding and for dropped choices. Undefined if there can be none.
  nn::Tensor kept;
  // As in kernels::Routing, with the slots that are not kept last, and not counted.
  nn::Tensor token_of_slot;
  nn::Tensor slot_of_choice;
  nn::Tensor counts;
  // The inverse of slot_of_choice, which the fused kernel has no need of.
  nn::Tensor choice_of_slot;
  // The balance loss's gradient by each probability.
  nn::Tensor balance_factors;

  // From tokens to slots.
  nn::Permutation slots() const { return {token_of_slot, slot_of_choice}; }
  bool made() const { return experts.defined(); }
};

// Chooses each token's experts and weighs them; docs/routers.md has the definitions.
class Router {
 public:
  Router(const v1::Moe& settings, int layer, nn::ParameterStore& parameters,
         const comm::Communicator& data_group);

  struct Result {
    // fp32, and zero where a slot is not kept.
    nn::Tensor weight_of_slot;
    // Scaled as router_loss.h says, or undefined if there is none.
    nn::Tensor loss;
  };
  // Makes the decision and reports it, unless it is made already. All tensor ranks call it, and
  // for a global balance loss all data ranks.
  Result Route(nn::Operations& operations, const nn::Tensor& x, const nn::TokenRows& rows,
               const RouterAccount& account, Decision& decision) const;

  int64_t experts() const { return weight_.box.shape[0]; }

 private:
  // What the steps of one Route share.
  struct Call {
    nn::Operations& operations;
    const nn::TokenRows& rows;
    const RouterAccount& account;
    Decision& decision;
  };

  double CapacityFactor(const nn::TokenRows& rows) const;
  bool HasFusedKernel(const nn::TokenRows& rows) const;
  bool Balances(const nn::TokenRows& rows) const {
    return rows.InTraining(settings_.aux_loss_coeff()) > 0;
  }

  Result RouteFused(const Call& call, const nn::Tensor& logits) const;
  Result RouteInSteps(const Call& call, const nn::Tensor& input, const nn::Tensor& logits) const;
  nn::Tensor Choose(const nn::Tensor& scores) const;
  nn::Tensor Keep(const Call& call, const nn::Tensor& probabilities,
                  const nn::Tensor& weights) const;
  nn::Tensor KeepWithinCapacity(const Call& call, const nn::Tensor& probabilities) const;
  void Settle(const Call& call, const nn::Tensor& scores) const;
  nn::Tensor FactorsOverScope(const Call& call, const nn::Tensor& counts) const;
  nn::Tensor WithZLoss(const Call& call, const nn::Tensor& loss,
                       const nn::Tensor& log_sum_exp) const;

  const v1::Moe settings_;
  const comm::Communicator& data_group_;
  nn::Parameter& weight_;
  // Null unless the settings ask for them.
  nn::Parameter* noise_;
  nn::Parameter* selection_bias_;
};

}  // namespace baton::moe

#endif  // BATON_WORKER_MOE_ROUTER_H_
