#include "worker/model/gpt.h"

#include <functional>

namespace baton::model {

using nn::Tensor;
using nn::Tensors;
using spec::Role;

Gpt::Gpt(const v1::Model& model, int64_t sequence_length, nn::ParameterStore& parameters,
         const comm::Groups& groups)
    : epsilon_(model.norm_epsilon()),
      embedding_(*parameters.Find(Role::kEmbedding)),
      final_norm_(*parameters.Find(Role::kFinalNorm)),
      output_(*parameters.Find(model.tie_embeddings() ? Role::kEmbedding : Role::kOutput)) {
  const kernels::Rotary rotary = MakeRotary(model, sequence_length, embedding_.weight.device());
  layers_.reserve(model.num_layers());
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    layers_.push_back({Attention(layer, parameters, rotary),
                       moe::MoeLayer(model, layer, parameters, groups[schedules::Group::kExpert])});
  }
}

void Gpt::AppendTo(nn::Chain& chain, const Samples& microbatch, const StepAccount& account) const {
  chain.Compute(0, [=, this](nn::Operations& operations, const Tensors&) {
    return nn::Chain::Result{{operations.Embed(microbatch.tokens.flatten(), embedding_)}};
  });
  for (int64_t i = 0; i < std::ssize(layers_); ++i) {
    layers_[i].moe.AppendTo(chain, std::cref(layers_[i].attention),
                            {account.per_token, account.auxiliary_loss, account.expert_load[i]});
  }
  chain.Compute(1, [=, this](nn::Operations& operations, const Tensors& in) {
    const Tensor hidden = operations.RmsNorm(in[0], final_norm_, epsilon_).normalized;
    const Tensor loss =
        operations.CrossEntropy(operations.Linear(hidden, output_), microbatch.targets.flatten());
    account.lm_loss.add_(loss.variable_data());
    return nn::Chain::Result{{}, loss, account.per_target};
  });
}

}  // namespace baton::model
