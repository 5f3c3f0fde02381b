#ifndef BATON_WORKER_MOE_MOE_LAYER_H_
#define BATON_WORKER_MOE_MOE_LAYER_H_

#include <functional>

#include "baton/v1/job.pb.h"
#include "kernels/kernels.h"
#include "worker/comm/communicator.h"
#include "worker/nn/chain.h"
#include "worker/nn/parameter.h"

namespace baton::moe {

// Where a layer reports, and what it needs of the step. All are on the device.
struct RouterAccount {
  // The gradient of the auxiliary loss: one over the step's tokens.
  nn::Tensor loss_gradient;
  // fp64 sums that the layer adds to: a scalar, and one for each expert.
  nn::Tensor auxiliary_loss;
  nn::Tensor expert_load;
};

// x + experts(norm(x)), with a dropless top-k router.
class MoeLayer {
 public:
  // What comes before the router in its segment.
  using Prelude = std::function<nn::Tensor(nn::Operations&, const nn::Tensor&)>;

  MoeLayer(const v1::JobSpec& job, int layer, nn::ParameterStore& parameters,
           const comm::Groups& groups);

  // Appends segments that take [tokens, hidden] from the stack and leave the same shape:
  // prelude and routing, dispatch, experts, return, combine.
  void AppendTo(nn::Chain& chain, const Prelude& prelude, const RouterAccount& account) const;

 private:
  struct Choices;

  void AppendSegments(nn::Chain& chain, const Prelude& prelude, const RouterAccount& account) const;
  nn::Chain::Result Route(nn::Operations& operations, const nn::Tensor& input,
                          const RouterAccount& account, Choices& choices) const;

  nn::Tensor RunExperts(nn::Operations& operations, const Choices& choices, nn::Tensor rows,
                        nn::Tensor weights) const;

  const comm::Communicator& expert_group_;
  const comm::Communicator& tensor_group_;
  v1::Moe settings_;
  v1::Recompute recompute_;
  double epsilon_;
  nn::Parameter& norm_;
  nn::Parameter& router_;
  nn::Parameter& gate_up_;
  nn::Parameter& down_;
};

}  // namespace baton::moe

#endif  // BATON_WORKER_MOE_MOE_LAYER_H_
