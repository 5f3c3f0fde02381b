#include "spec/parameters.h"

#include <functional>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace baton::spec {

int64_t ParameterDeclaration::elements() const {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::vector<ParameterDeclaration> DeclareParameters(const v1::Model& model) {
  const int64_t hidden = model.hidden_size();
  const int64_t heads = model.num_attention_heads();
  const int64_t kv_heads = model.num_kv_heads();
  const int64_t head_dim = model.head_dim();
  const int64_t experts = model.moe().num_experts();
  const int64_t expert_hidden = model.moe().expert_hidden_size();
  const Blocks blocks(model);

  std::vector<ParameterDeclaration> parameters;
  int layer = kNoLayer;
  const auto declare = [&](std::string_view name, Role role,
                           std::vector<int64_t> shape) -> ParameterDeclaration& {
    const bool is_gain = shape.size() == 1;
    return parameters.emplace_back(ParameterDeclaration{
        .name = layer == kNoLayer ? std::string(name) : absl::StrCat("layers.", layer, ".", name),
        .role = role,
        .layer = layer,
        .shape = std::move(shape),
        .blocks = {layer == kNoLayer ? blocks.head() : blocks.OfLayer(layer)},
        .always_fp32 = is_gain});
  };
  const auto declare_layer = [&] {
    declare("attention.norm", Role::kAttentionNorm, {hidden});
    declare("attention.qkv", Role::kQueryKeyValue,
            {kv_heads, heads / kv_heads + 2, head_dim, hidden})
        .tensor_dimension = 0;
    if (model.qk_norm()) {
      declare("attention.query_norm", Role::kQueryNorm, {head_dim});
      declare("attention.key_norm", Role::kKeyNorm, {head_dim});
    }
    declare("attention.output", Role::kAttentionOutput, {hidden, heads * head_dim})
        .tensor_dimension = 1;
    declare("moe.norm", Role::kMoeNorm, {hidden});
    declare("moe.router", Role::kRouter, {experts, hidden}).always_fp32 = true;
    declare("moe.gate_up", Role::kExpertGateUp, {experts, 2, expert_hidden, hidden})
        .expert_dimension = 0;
    declare("moe.down", Role::kExpertDown, {experts, hidden, expert_hidden}).expert_dimension = 0;
  };
  // Every multi-token prediction module uses both tables.
  const auto declare_table = [&](std::string_view name, Role role, std::vector<int> users) {
    for (int block = blocks.head() + 1; block < blocks.count(); ++block) users.push_back(block);
    ParameterDeclaration& table = declare(name, role, {model.vocab_size(), hidden});
    table.tensor_dimension = 0;
    table.blocks = std::move(users);
  };

  declare_table("embedding", Role::kEmbedding,
                model.tie_embeddings() ? std::vector{Blocks::kEmbedding, blocks.head()}
                                       : std::vector{Blocks::kEmbedding});
  for (layer = 0; layer < model.num_layers(); ++layer) declare_layer();
  layer = kNoLayer;
  declare("final_norm", Role::kFinalNorm, {hidden});
  if (!model.tie_embeddings()) declare_table("output", Role::kOutput, {blocks.head()});
  for (layer = model.num_layers(); layer < blocks.layers(); ++layer) {
    declare("mtp.embedding_norm", Role::kMtpEmbeddingNorm, {hidden});
    declare("mtp.hidden_norm", Role::kMtpHiddenNorm, {hidden});
    declare("mtp.projection", Role::kMtpProjection, {hidden, 2 * hidden});
    declare_layer();
    declare("mtp.final_norm", Role::kMtpFinalNorm, {hidden});
  }
  return parameters;
}

ParameterCount CountParameters(const v1::Model& model) {
  ParameterCount count;
  for (const ParameterDeclaration& parameter : DeclareParameters(model)) {
    count.total += parameter.elements();
    count.active += parameter.expert_dimension == kNotSharded
                        ? parameter.elements()
                        : parameter.elements() / model.moe().num_experts() * model.moe().top_k();
  }
  return count;
}

}  // namespace baton::spec
