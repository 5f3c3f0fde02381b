#include "spec/flops.h"

#include "parameters/declaration.h"

namespace baton::spec {
namespace {

// The tokens of a sample that pass through a block.
int LengthOfBlock(const v1::JobSpec& job, int block) {
  const bool decoder = IsT5(job.model()) && block >= Blocks(job.model()).decoder_start();
  return decoder ? job.data().decoder_length() : job.data().sequence_length();
}

void AddWeight(const v1::JobSpec& job, const ParameterDeclaration& parameter,
               std::vector<Flops>& flops) {
  const Role role = parameter.role;
  if (parameter.shape.size() == 1 || role == Role::kEncoderPositionBias ||
      role == Role::kDecoderPositionBias) {
    return;
  }
  const bool routed = parameter.expert_dimension != kNotSharded;
  const auto used = static_cast<double>(parameter.active_elements(job.model()));
  for (const int block : parameter.blocks) {
    // The embedding is looked up, and is multiplied only where it is the output layer too.
    if (role == Role::kEmbedding &&
        (!job.model().tie_embeddings() || block < Blocks(job.model()).head())) {
      continue;
    }
    const int length =
        role == Role::kCrossKeyValue ? job.data().sequence_length() : LengthOfBlock(job, block);
    flops[block].weights += 2 * used * length;
    if (routed) flops[block].routed_experts += 2 * used * length;
  }
}

}  // namespace

std::vector<Flops> ForwardFlops(const v1::JobSpec& job) {
  const v1::Model& model = job.model();
  const Blocks blocks(model);
  std::vector<Flops> flops(blocks.count());
  for (const ParameterDeclaration& parameter : DeclareParameters(model)) {
    AddWeight(job, parameter, flops);
  }
  const double for_a_pair =
      2.0 * model.num_attention_heads() * (model.head_dim() + ValueDim(model));
  for (int layer = 0; layer < blocks.layers(); ++layer) {
    const int block = blocks.OfLayer(layer);
    const double length = LengthOfBlock(job, block);
    const double across = IsT5(model) ? job.data().sequence_length() : 0;
    const double keys = blocks.InEncoder(layer) ? length : length / 2 + across;
    flops[block].attention = for_a_pair * length * keys;
  }
  return flops;
}

}  // namespace baton::spec
