#include "worker/moe/moe_layer.h"

#include <memory>
#include <optional>
#include <utility>

#include "worker/moe/dispatch.h"

namespace baton::moe {

using spec::Role;

// What routing decided for one microbatch, which its later segments and their backward share.
struct MoeLayer::Choices {
  Tensor token_of_slot;
  Tensor slot_of_choice;
  Tensor counts;
  // Absent when all experts are on this rank.
  std::optional<Dispatch> dispatch;
};

MoeLayer::MoeLayer(const v1::Model& model, int layer, nn::ParameterStore& parameters,
                   const comm::Communicator& expert_group)
    : expert_group_(expert_group),
      options_{.top_k = model.moe().top_k(),
               .renormalize = model.moe().renormalize(),
               .balance_coefficient = model.moe().aux_loss_coeff(),
               .z_coefficient = model.moe().z_loss_coeff()},
      epsilon_(model.norm_epsilon()),
      norm_(*parameters.Find(Role::kMoeNorm, layer)),
      router_(*parameters.Find(Role::kRouter, layer)),
      gate_up_(*parameters.Find(Role::kExpertGateUp, layer)),
      down_(*parameters.Find(Role::kExpertDown, layer)) {}

void MoeLayer::AppendTo(nn::Chain& chain, Prelude prelude, RouterAccount account) const {
  const auto choices = std::make_shared<Choices>();
  const auto to_experts = [choices](Tensors& rows) { return choices->dispatch->ToExperts(rows); };
  const auto from_experts = [choices](Tensors& rows) {
    return choices->dispatch->FromExperts(rows);
  };

  // The stack becomes: residual, rows by slot, weights by slot.
  chain.Compute(1, [this, choices, prelude = std::move(prelude), account = std::move(account)](
                       nn::Operations& operations, const Tensors& in) {
    const auto [x, residual] = operations.RmsNorm(prelude(operations, in[0]), norm_, epsilon_);
    const kernels::Routing routing = operations.Route(operations.Linear(x, router_), options_);
    choices->token_of_slot = routing.token_of_slot;
    choices->slot_of_choice = routing.slot_of_choice;
    choices->counts = routing.counts;
    account.auxiliary_loss.add_(routing.auxiliary_loss.variable_data());
    account.expert_load.add_(routing.counts);
    const Tensor rows = operations.Permute(x, routing.token_of_slot, routing.slot_of_choice);
    return nn::Chain::Result{
        {residual, rows, routing.weight_of_slot}, routing.auxiliary_loss, account.loss_gradient};
  });
  if (expert_group_.connected()) {
    const auto dispatch = [this, choices](Tensors& rows) {
      return choices->dispatch.emplace(expert_group_, choices->counts).ToExperts(rows);
    };
    chain.Exchange(2, dispatch, from_experts);
  }
  chain.Compute(2, [this, choices](nn::Operations& operations, const Tensors& in) {
    return nn::Chain::Result{{RunExperts(operations, *choices, in[0], in[1])}};
  });
  if (expert_group_.connected()) chain.Exchange(1, from_experts, to_experts);
  chain.Compute(2, [choices](nn::Operations& operations, const Tensors& in) {
    return nn::Chain::Result{
        {operations.Combine(in[1], choices->token_of_slot, choices->slot_of_choice, in[0])}};
  });
}

Tensor MoeLayer::RunExperts(nn::Operations& operations, const Choices& choices, Tensor rows,
                            Tensor weights) const {
  const std::optional<Dispatch>& dispatch = choices.dispatch;
  const kernels::RowGroups groups =
      dispatch ? dispatch->groups() : kernels::RowGroups(choices.counts);
  const bool reorder = dispatch && dispatch->source().defined();
  if (reorder) {
    rows = operations.Permute(rows, dispatch->source(), dispatch->destinations());
    weights = operations.Permute(weights.unsqueeze(1), dispatch->source(), dispatch->destinations())
                  .squeeze(1);
  }
  // Weighting before the last product, not after, spares keeping the experts' outputs for backward.
  const Tensor hidden =
      operations.SwiGlu(operations.GroupedLinear(rows, gate_up_, groups), weights);
  const Tensor output = operations.GroupedLinear(hidden, down_, groups);
  return reorder ? operations.Combine(output, dispatch->source(), dispatch->destinations())
                 : output;
}

}  // namespace baton::moe
