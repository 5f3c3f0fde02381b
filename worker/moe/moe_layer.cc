#include "worker/moe/moe_layer.h"

#include <memory>
#include <utility>

#include "worker/moe/dispatch.h"

namespace baton::moe {

using nn::Operations;
using nn::Site;

// One microbatch's way through the layer. It is settled in the first forward.
struct MoeLayer::Journey {
  const nn::TokenRows rows;
  Decision decision = {};
  // One of these: the rows of each expert if all are on this rank, and else the way to them.
  nn::SharedGroups local = {};
  std::optional<Dispatch> dispatch = {};
  // For the dropout inside the experts. They travel with their slots.
  Tensor dropout_keys = {};
};

// What this rank's experts do for one microbatch. They return a sum for each of the rows.
struct MoeLayer::Work {
  Tensor rows;
  // From the rows to the slots, which the next three describe.
  nn::Permutation slots;
  nn::SharedGroups groups;
  Tensor weights;
  Tensor dropout_keys;
  // Added to the sums, if defined.
  Tensor base = {};
};

MoeLayer::MoeLayer(const v1::JobSpec& job, int layer, nn::ParameterStore& parameters,
                   const comm::Groups& groups)
    : model_(job.model()),
      expert_group_(groups[schedules::Group::kExpert]),
      recompute_experts_(job.training().recompute() == v1::RECOMPUTE_EXPERTS),
      router_(model_.moe(), layer, parameters, groups[schedules::Group::kData]),
      norm_(parameters.Get(Role::kFeedForwardNorm, layer)),
      gate_up_(parameters.Get(Role::kExpertGateUp, layer)),
      down_(parameters.Get(Role::kExpertDown, layer)),
      mixer_(parameters.Find(Role::kResidualMixer, layer)) {
  if (model_.moe().num_shared_experts() > 0) {
    shared_.emplace(model_, parameters.Get(Role::kSharedGateUp, layer),
                    parameters.Get(Role::kSharedDown, layer), Site::kSharedActivation);
  }
  if (mixer_ != nullptr) {
    dense_.emplace(model_, parameters.Get(Role::kDenseGateUp, layer),
                   parameters.Get(Role::kDenseDown, layer), Site::kDenseActivation);
  }
}

void MoeLayer::AppendTo(nn::Chain& chain, const Prelude& prelude, const nn::TokenRows& rows,
                        const RouterAccount& account) const {
  const auto journey = std::make_shared<Journey>(Journey{rows});
  // The top of the stack becomes: residual, weights by slot, normalized tokens.
  chain.Compute(prelude.inputs, [=, this](Operations& operations, const Tensors& in) {
    return Route(operations, prelude.run(operations, in), account, *journey);
  });
  if (expert_group_.connected()) {
    AppendSpread(chain, journey);
  } else {
    AppendLocal(chain, journey);
  }
}

void MoeLayer::AppendExperts(nn::Chain& chain, int inputs,
                             const nn::Chain::Computation& experts) const {
  const auto append = [&] { chain.Compute(inputs, experts); };
  if (recompute_experts_) {
    chain.Recompute(inputs, append);
  } else {
    append();
  }
}

void MoeLayer::AppendLocal(nn::Chain& chain, const std::shared_ptr<Journey>& journey) const {
  AppendExperts(chain, 3, [this, journey](Operations& operations, const Tensors& in) {
    return nn::Chain::Result{{AddTo(in[0], operations, journey->rows, [&](const Tensor& base) {
      return RunExperts(operations, {in[2], journey->decision.slots(), journey->local, in[1],
                                     journey->dropout_keys, base});
    })}};
  });
}

void MoeLayer::AppendSpread(nn::Chain& chain, const std::shared_ptr<Journey>& journey) const {
  const auto plan = [this, journey](Tensors&) {
    if (journey->dispatch) return comm::Pending();
    const Dispatch& dispatch = journey->dispatch.emplace(expert_group_, journey->decision);
    if (Tensor& keys = journey->dropout_keys; keys.defined()) dispatch.SlotsToExperts(keys).Wait();
    return comm::Pending();
  };
  const auto to_experts = [journey](Tensors& all) { return journey->dispatch->ToExperts(all); };
  const auto from_experts = [journey](Tensors& all) { return journey->dispatch->FromExperts(all); };

  chain.Exchange(0, plan, [](Tensors&) { return comm::Pending(); });
  chain.Compute(1, [journey](Operations& operations, const Tensors& in) {
    return nn::Chain::Result{{operations.Permute(in[0], journey->dispatch->copies())}};
  });
  chain.Exchange(2, to_experts, from_experts);
  AppendExperts(chain, 2, [this, journey](Operations& operations, const Tensors& in) {
    Dispatch& dispatch = *journey->dispatch;
    const nn::Permutation& order = dispatch.from_slots();
    const Tensor& keys = journey->dropout_keys;
    return nn::Chain::Result{{RunExperts(
        operations, {in[1], dispatch.FromCopies(), dispatch.groups(),
                     operations.Permute(in[0].unsqueeze(1), order).squeeze(1),
                     keys.defined() && order.moves() ? keys.take(order.source) : keys})}};
  });
  chain.Exchange(1, from_experts, to_experts);
  chain.Compute(2, [this, journey](Operations& operations, const Tensors& in) {
    return nn::Chain::Result{{AddTo(in[0], operations, journey->rows, [&](const Tensor& base) {
      return operations.Combine(in[1], journey->dispatch->copies(), base);
    })}};
  });
}

nn::Chain::Result MoeLayer::Route(Operations& operations, Tensors stack,
                                  const RouterAccount& account, Journey& journey) const {
  const nn::TokenRows& rows = journey.rows;
  Decision& decision = journey.decision;
  auto [x, residual] = operations.RmsNorm(stack.back(), norm_, model_.norm_epsilon());
  const bool first_time = !decision.made();
  auto [weights, loss] = router_.Route(operations, x, rows, account, decision);
  if (first_time) Prepare(journey);

  // Dropout is linear, so what every token gets can join the residual now, under the same mask.
  const auto add = [&](const Tensor& output) {
    residual =
        residual.add(operations.Dropout(output, model_.dropout(), rows, Site::kFeedForwardOutput));
  };
  if (shared_) add((*shared_)(operations, x, rows));
  if (dense_) {
    const Tensors shares = operations.Linear(x, *mixer_).softmax(1).chunk(2, 1);
    weights = weights.mul(operations.Permute(shares[0], decision.slots()).squeeze(1));
    add((*dense_)(operations, x, rows).mul(shares[1]).type_as(x));
  }
  stack.back() = residual;
  stack.push_back(weights);
  stack.push_back(x);
  return {std::move(stack), loss, loss.defined() ? account.loss_gradient : Tensor()};
}

void MoeLayer::Prepare(Journey& journey) const {
  const Decision& decision = journey.decision;
  const int64_t slots = decision.token_of_slot.size(0);
  if (journey.rows.InTraining(model_.activation_dropout()) > 0) {
    const Tensor by_choice = journey.rows.OwnKeys(Site::kExpertActivation, router_.experts())
                                 .view({-1, router_.experts()})
                                 .gather(1, decision.experts);
    journey.dropout_keys = by_choice.new_empty({slots}).scatter_(
        0, decision.slot_of_choice.flatten(), by_choice.flatten());
  }
  if (expert_group_.connected()) return;
  Tensor sizes = decision.counts;
  if (decision.kept.defined()) {
    // Cutting off the slots that are not kept would take a wait for the device. The last expert
    // runs them instead, with their weights of zero.
    sizes = sizes.clone();
    sizes[-1].add_(slots).sub_(decision.counts.sum());
  }
  journey.local = std::make_shared<kernels::RowGroups>(sizes);
}

Tensor MoeLayer::RunExperts(Operations& operations, const Work& work) const {
  // Weighting before the last product, not after, spares keeping the experts' outputs for backward.
  nn::Operand hidden =
      Activate(operations, model_.activation(),
               operations.GroupedLinear(work.rows, gate_up_, work.groups, {.permute = work.slots}),
               work.weights);
  if (work.dropout_keys.defined()) {
    hidden = operations.Dropout(hidden.value, model_.activation_dropout(), work.dropout_keys);
  }
  return operations.GroupedLinear(hidden, down_, work.groups,
                                  {.combine = work.slots, .base = work.base});
}

Tensor MoeLayer::AddTo(const Tensor& residual, Operations& operations, const nn::TokenRows& rows,
                       const std::function<Tensor(const Tensor&)>& sum) const {
  if (rows.InTraining(model_.dropout()) == 0) return sum(residual);
  return residual.add(
      operations.Dropout(sum({}), model_.dropout(), rows, Site::kFeedForwardOutput));
}

}  // namespace baton::moe
