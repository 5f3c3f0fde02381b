#include "checkpoint/hugging_face_names.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace baton::checkpoint {
namespace {

using Experts = HuggingFaceNaming::Experts;
using Tensors = std::vector<HuggingFaceTensor>;

Box Narrow(Box box, size_t dimension, int64_t offset, int64_t size = 1) {
  box.offsets[dimension] = offset;
  box.shape[dimension] = size;
  return box;
}

// The weight of `module`: a vector as it is, and anything else as a matrix of the rows of `place`.
HuggingFaceTensor Weight(std::string_view module, Box place) {
  std::vector<int64_t> shape = {place.shape.back()};
  if (place.shape.size() > 1) shape.insert(shape.begin(), place.elements() / shape.back());
  return {absl::StrCat(module, ".weight"), std::move(shape), std::move(place)};
}

// Query head h uses KV head h / queries in transformers too, so the order of heads is kept.
Tensors QueryKeyValue(std::string_view attention, std::string_view suffix, const Box& whole) {
  const int64_t queries = whole.shape[1] - 2;
  return {Weight(absl::StrCat(attention, "q", suffix), Narrow(whole, 1, 0, queries)),
          Weight(absl::StrCat(attention, "k", suffix), Narrow(whole, 1, queries)),
          Weight(absl::StrCat(attention, "v", suffix), Narrow(whole, 1, queries + 1))};
}

struct MlpNames {
  std::string_view gate;
  std::string_view up;
  // In place of those two, where the activation has no gate.
  std::string_view plain;
  std::string_view down;
};
constexpr MlpNames kNamedMlp = {"gate_proj", "up_proj", "up_proj", "down_proj"};
constexpr MlpNames kNumberedMlp = {"w1", "w3", "w3", "w2"};
constexpr MlpNames kT5Mlp = {"wi_0", "wi_1", "wi", "wo"};

// One MLP's part of a parameter that holds either first or last matrices.
Tensors Mlp(std::string_view prefix, const MlpNames& names, Role role, const Box& place) {
  if (role == Role::kDenseDown || role == Role::kSharedDown || role == Role::kExpertDown) {
    return {Weight(absl::StrCat(prefix, names.down), place)};
  }
  const size_t matrices = place.shape.size() - 3;
  if (place.shape[matrices] == 1) return {Weight(absl::StrCat(prefix, names.plain), place)};
  return {Weight(absl::StrCat(prefix, names.gate), Narrow(place, matrices, 0)),
          Weight(absl::StrCat(prefix, names.up), Narrow(place, matrices, 1))};
}

Tensors EachExpert(std::string_view prefix, const MlpNames& names, Role role, const Box& whole) {
  Tensors tensors;
  for (int64_t e = 0; e < whole.shape[0]; ++e) {
    const Tensors expert = Mlp(absl::StrCat(prefix, e, "."), names, role, Narrow(whole, 0, e));
    tensors.insert(tensors.end(), expert.begin(), expert.end());
  }
  return tensors;
}

Tensors DecoderExperts(std::string_view prefix, Experts experts, Role role, const Box& whole) {
  if (experts != Experts::kFused) {
    return EachExpert(prefix, experts == Experts::kNumbered ? kNumberedMlp : kNamedMlp, role,
                      whole);
  }
  const std::vector<int64_t>& shape = whole.shape;
  if (role == Role::kExpertDown) return {{absl::StrCat(prefix, "down_proj"), shape, whole}};
  return {{absl::StrCat(prefix, "gate_up_proj"), {shape[0], shape[1] * shape[2], shape[3]}, whole}};
}

// Llama and its descendants. Empty for a role that none of them has.
Tensors DecoderTensors(const ParameterDeclaration& parameter, const v1::Model& model,
                       const HuggingFaceNaming& naming) {
  const Box whole = Box::Whole(parameter.shape);
  const std::string layer = absl::StrCat("model.layers.", parameter.layer, ".");
  const std::string attention = layer + "self_attn.";
  const std::string mlp = absl::StrCat(layer, naming.block, ".");
  const auto as_is = [&](std::string_view module) { return Tensors{Weight(module, whole)}; };
  switch (parameter.role) {
    case Role::kEmbedding:
      return as_is("model.embed_tokens");
    case Role::kAttentionNorm:
      return as_is(layer + "input_layernorm");
    case Role::kQueryKeyValue:
      return QueryKeyValue(attention, "_proj", whole);
    case Role::kQueryNorm:
      return as_is(attention + "q_norm");
    case Role::kKeyNorm:
      return as_is(attention + "k_norm");
    case Role::kLatentQueryDown:
      return as_is(attention + "q_a_proj");
    case Role::kLatentQueryNorm:
      return as_is(attention + "q_a_layernorm");
    case Role::kLatentQuery:
      return as_is(attention + (model.latent_attention().query_rank() > 0 ? "q_b_proj" : "q_proj"));
    case Role::kLatentKeyValueDown:
      return as_is(attention + "kv_a_proj_with_mqa");
    case Role::kLatentKeyValueNorm:
      return as_is(attention + "kv_a_layernorm");
    case Role::kLatentKeyValue:
      return as_is(attention + "kv_b_proj");
    case Role::kAttentionOutput:
      return as_is(attention + "o_proj");
    case Role::kFeedForwardNorm:
      return as_is(layer + "post_attention_layernorm");
    case Role::kRouter:
      return as_is(mlp + "gate");
    case Role::kSelectionBias:
      return {{mlp + "gate.e_score_correction_bias", parameter.shape, whole}};
    case Role::kExpertGateUp:
    case Role::kExpertDown:
      return DecoderExperts(mlp + "experts.", naming.experts, parameter.role, whole);
    case Role::kSharedGateUp:
    case Role::kSharedDown:
      return Mlp(mlp + "shared_experts.", kNamedMlp, parameter.role, whole);
    case Role::kDenseGateUp:
    case Role::kDenseDown:
      return Mlp(mlp, kNamedMlp, parameter.role, whole);
    case Role::kFinalNorm:
      return as_is("model.norm");
    case Role::kOutput:
      return as_is("lm_head");
    case Role::kMtpEmbeddingNorm:
      return as_is(layer + "enorm");
    case Role::kMtpHiddenNorm:
      return as_is(layer + "hnorm");
    case Role::kMtpProjection:
      return as_is(layer + "eh_proj");
    case Role::kMtpFinalNorm:
      return as_is(layer + "shared_head.norm");
    default:
      return {};
  }
}

// T5 and Switch Transformers. Empty for a role that neither has.
Tensors T5Tensors(const ParameterDeclaration& parameter, const v1::Model& model,
                  const HuggingFaceNaming& naming) {
  const Box whole = Box::Whole(parameter.shape);
  const Blocks blocks(model);
  const bool in_encoder = blocks.InEncoder(parameter.layer);
  const std::string block =
      in_encoder ? absl::StrCat("encoder.block.", parameter.layer)
                 : absl::StrCat("decoder.block.", parameter.layer - blocks.encoder_layers());
  const std::string cross = block + ".layer.1.EncDecAttention.";
  const std::string last = block + (in_encoder ? ".layer.1." : ".layer.2.");
  const std::string mlp = absl::StrCat(last, naming.block, ".");
  const auto as_is = [&](std::string_view module) { return Tensors{Weight(module, whole)}; };
  switch (parameter.role) {
    case Role::kEmbedding:
      return as_is("shared");
    case Role::kEncoderPositionBias:
      return as_is("encoder.block.0.layer.0.SelfAttention.relative_attention_bias");
    case Role::kDecoderPositionBias:
      return as_is("decoder.block.0.layer.0.SelfAttention.relative_attention_bias");
    case Role::kAttentionNorm:
      return as_is(block + ".layer.0.layer_norm");
    case Role::kQueryKeyValue:
      return QueryKeyValue(block + ".layer.0.SelfAttention.", "", whole);
    case Role::kAttentionOutput:
      return as_is(block + ".layer.0.SelfAttention.o");
    case Role::kCrossNorm:
      return as_is(block + ".layer.1.layer_norm");
    case Role::kCrossQuery:
      return as_is(cross + "q");
    case Role::kCrossKeyValue:
      return {Weight(cross + "k", Narrow(whole, 1, 0)), Weight(cross + "v", Narrow(whole, 1, 1))};
    case Role::kCrossOutput:
      return as_is(cross + "o");
    case Role::kFeedForwardNorm:
      return as_is(last + "layer_norm");
    case Role::kRouter:
      return as_is(mlp + "router.classifier");
    case Role::kExpertGateUp:
    case Role::kExpertDown:
      return EachExpert(mlp + "experts.expert_", kT5Mlp, parameter.role, whole);
    case Role::kDenseGateUp:
    case Role::kDenseDown:
      return Mlp(mlp, kT5Mlp, parameter.role, whole);
    case Role::kEncoderFinalNorm:
      return as_is("encoder.final_layer_norm");
    case Role::kFinalNorm:
      return as_is("decoder.final_layer_norm");
    case Role::kOutput:
      return as_is("lm_head");
    default:
      return {};
  }
}

}  // namespace

HuggingFaceNaming DetectNaming(const TensorsByName& tensors) {
  const auto any_has = [&](std::string_view part) {
    return std::ranges::any_of(
        tensors, [&](const auto& entry) { return absl::StrContains(entry.first, part); });
  };
  HuggingFaceNaming naming{"mlp", Experts::kNamed};
  if (any_has(".block_sparse_moe.")) naming.block = "block_sparse_moe";
  if (any_has(".DenseReluDense.")) naming.block = "DenseReluDense";
  if (any_has(".w1.weight")) naming.experts = Experts::kNumbered;
  if (any_has(".experts.gate_up_proj")) naming.experts = Experts::kFused;
  return naming;
}

Tensors HuggingFaceTensors(const ParameterDeclaration& parameter, const v1::Model& model,
                           const HuggingFaceNaming& naming) {
  Tensors tensors =
      IsT5(model) ? T5Tensors(parameter, model, naming) : DecoderTensors(parameter, model, naming);
  if (tensors.empty()) {
    tensors.push_back({parameter.name, parameter.shape, Box::Whole(parameter.shape)});
  }
  return tensors;
}

std::vector<HuggingFaceCopy> HuggingFaceCopies(const v1::Model& model) {
  const std::string embedding = IsT5(model) ? "shared.weight" : "model.embed_tokens.weight";
  std::vector<HuggingFaceCopy> copies;
  if (IsT5(model)) {
    copies = {{"encoder.embed_tokens.weight", embedding},
              {"decoder.embed_tokens.weight", embedding}};
  }
  if (model.tie_embeddings()) copies.push_back({kHuggingFaceOutput, embedding});
  const Blocks blocks(model);
  for (int layer = blocks.main_layers(); layer < blocks.layers(); ++layer) {
    const std::string prefix = absl::StrCat("model.layers.", layer, ".");
    copies.push_back({prefix + "embed_tokens.weight", embedding, layer});
    copies.push_back({prefix + "shared_head.head.weight",
                      model.tie_embeddings() ? embedding : kHuggingFaceOutput, layer});
  }
  return copies;
}

bool IsLeftOver(std::string_view name) {
  // rope_theta determines the first. Cross-attention has never used the second.
  return name.ends_with("rotary_emb.inv_freq") ||
         name == "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight";
}

}  // namespace baton::checkpoint
