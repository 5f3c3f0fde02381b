#ifndef BATON_WORKER_MOE_MOE_LAYER_H_
#define BATON_WORKER_MOE_MOE_LAYER_H_

#include <functional>
#include <memory>
#include <optional>

#include "baton/v1/job.pb.h"
#include "worker/comm/communicator.h"
#include "worker/moe/mlp.h"
#include "worker/moe/router.h"
#include "worker/nn/chain.h"
#include "worker/nn/parameter.h"

namespace baton::moe {

// What comes before a layer's MLP or router, in the same segment.
struct Prelude {
  // How many tensors it takes from the stack.
  int inputs;
  // The last result is the layer's input. The others stay on the stack, below its output.
  std::function<nn::Tensors(nn::Operations&, const nn::Tensors&)> run;
};

// x + experts(norm(x)), with any shared experts and PR-MoE's dense MLP.
class MoeLayer {
 public:
  MoeLayer(const v1::JobSpec& job, int layer, nn::ParameterStore& parameters,
           const comm::Groups& groups);

  // Appends the segments: prelude and routing, dispatch, experts, return, combine.
  void AppendTo(nn::Chain& chain, const Prelude& prelude, const nn::TokenRows& rows,
                const RouterAccount& account) const;

 private:
  struct Journey;
  struct Work;

  nn::Chain::Result Route(nn::Operations& operations, nn::Tensors stack,
                          const RouterAccount& account, Journey& journey) const;
  void Prepare(Journey& journey) const;
  void AppendExperts(nn::Chain& chain, int inputs, const nn::Chain::Computation& experts) const;
  void AppendLocal(nn::Chain& chain, const std::shared_ptr<Journey>& journey) const;
  void AppendSpread(nn::Chain& chain, const std::shared_ptr<Journey>& journey) const;
  nn::Tensor RunExperts(nn::Operations& operations, const Work& work) const;
  // Adds the result of `sum`, after any dropout, to `residual`. Where it can, `sum` does so itself.
  nn::Tensor AddTo(const nn::Tensor& residual, nn::Operations& operations,
                   const nn::TokenRows& rows,
                   const std::function<nn::Tensor(const nn::Tensor& base)>& sum) const;

  const v1::Model& model_;
  const comm::Communicator& expert_group_;
  const bool recompute_experts_;
  const Router router_;
  nn::Parameter& norm_;
  nn::Parameter& gate_up_;
  nn::Parameter& down_;
  std::optional<DenseMlp> shared_;
  // PR-MoE has both of these.
  std::optional<DenseMlp> dense_;
  nn::Parameter* mixer_;
};

}  // namespace baton::moe

#endif  // BATON_WORKER_MOE_MOE_LAYER_H_
