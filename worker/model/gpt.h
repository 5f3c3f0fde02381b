#ifndef BATON_WORKER_MODEL_GPT_H_
#define BATON_WORKER_MODEL_GPT_H_

#include <cstdint>
#include <vector>

#include "baton/v1/job.pb.h"
#include "worker/comm/communicator.h"
#include "worker/model/attention.h"
#include "worker/moe/moe_layer.h"
#include "worker/nn/chain.h"
#include "worker/nn/parameter.h"

namespace baton::model {

// Whole sequences, as int64 [samples, sequence]. A target may be kernels::kIgnoredTarget.
struct Samples {
  nn::Tensor tokens;
  nn::Tensor targets;
};

// What the microbatches of one step share. All are on the device.
struct StepAccount {
  // fp32 scalars: one over the step's targets, and one over its tokens, on all ranks.
  nn::Tensor per_target;
  nn::Tensor per_token;
  // fp64 sums that each microbatch adds to. The losses are not yet divided by those counts.
  nn::Tensor lm_loss;
  nn::Tensor auxiliary_loss;
  nn::Tensor expert_load;  // [layers, experts]
};

// A decoder in which every layer is attention and then a mixture of experts.
class Gpt {
 public:
  // `parameters` and `groups` must outlive the model, and the model its chains.
  Gpt(const v1::Model& model, int64_t sequence_length, nn::ParameterStore& parameters,
      const comm::Groups& groups);

  // Appends everything from the embedding to the loss.
  void AppendTo(nn::Chain& chain, const Samples& microbatch, const StepAccount& account) const;

 private:
  struct Layer {
    Attention attention;
    moe::MoeLayer moe;
  };

  double epsilon_;
  nn::Parameter& embedding_;
  std::vector<Layer> layers_;
  nn::Parameter& final_norm_;
  nn::Parameter& output_;
};

}  // namespace baton::model

#endif  // BATON_WORKER_MODEL_GPT_H_
