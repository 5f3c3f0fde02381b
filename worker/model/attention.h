#ifndef BATON_WORKER_MODEL_ATTENTION_H_
#define BATON_WORKER_MODEL_ATTENTION_H_

#include <cstdint>

#include "baton/v1/job.pb.h"
#include "kernels/kernels.h"
#include "worker/nn/operations.h"
#include "worker/nn/parameter.h"

namespace baton::model {

// The RoPE tables that all layers share.
kernels::Rotary MakeRotary(const v1::Model& model, int64_t sequence_length, at::Device device);

// x + attention(norm(x)): causal, with grouped queries, RoPE and optional QK-norm.
class Attention {
 public:
  Attention(int layer, nn::ParameterStore& parameters, kernels::Rotary rotary,
            const comm::Communicator& tensor_group);

  // [tokens, hidden] to the same. A tensor rank is given its share of the microbatch's tokens, and
  // runs its share of the heads on all of them.
  nn::Tensor operator()(nn::Operations& operations, const nn::Tensor& x) const;

 private:
  kernels::Rotary rotary_;
  const comm::Communicator& tensor_group_;
  nn::Parameter& norm_;
  nn::Parameter& qkv_;
  nn::Parameter* query_norm_;
  nn::Parameter* key_norm_;
  nn::Parameter& output_;
};

}  // namespace baton::model

#endif  // BATON_WORKER_MODEL_ATTENTION_H_
