#include "cli/export/shape_keys.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cli/export/family.h"
#include "cli/export/json_object.h"
#include "parameters/declaration.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

using spec::Family;
using Members = Json::Members;

void Add(Members& members, const Members& more) {
  members.insert(members.end(), more.begin(), more.end());
}

Json RopeScaling(const v1::RopeScaling& scaling) {
  if (scaling.type() == v1::ROPE_TYPE_UNSPECIFIED) return {};
  Members keys = {{"rope_type", spec::EnumName(scaling.type())}};
  const auto add_if = [&](bool present, const char* key, double value) {
    if (present) keys.emplace_back(key, JsonFloat(value));
  };
  add_if(true, "factor", scaling.factor());
  if (scaling.has_original_length()) {
    keys.emplace_back("original_max_position_embeddings", scaling.original_length());
  }
  add_if(scaling.has_low_frequency_factor(), "low_freq_factor", scaling.low_frequency_factor());
  add_if(scaling.has_high_frequency_factor(), "high_freq_factor", scaling.high_frequency_factor());
  add_if(scaling.has_beta_fast(), "beta_fast", scaling.beta_fast());
  add_if(scaling.has_beta_slow(), "beta_slow", scaling.beta_slow());
  add_if(scaling.has_attention_factor(), "attention_factor", scaling.attention_factor());
  add_if(scaling.has_mscale(), "mscale", scaling.mscale());
  add_if(scaling.has_mscale_all_dim(), "mscale_all_dim", scaling.mscale_all_dim());
  if (scaling.has_truncate()) keys.emplace_back("truncate", scaling.truncate());
  return Json::Object(keys);
}

std::vector<Json> DenseLayers(const v1::Model& model) {
  std::vector<Json> dense;
  for (int layer = 0; layer < Blocks(model).layers(); ++layer) {
    if (ExpertsOfLayer(model, layer) == 0) dense.emplace_back(layer);
  }
  return dense;
}

Members DeepSeekKeys(const v1::Model& model) {
  const v1::LatentAttention& latent = model.latent_attention();
  Members keys = {{"q_lora_rank", latent.query_rank() > 0 ? Json(latent.query_rank()) : Json()},
                  {"kv_lora_rank", latent.kv_rank()},
                  {"qk_nope_head_dim", model.head_dim() - latent.rope_dim()},
                  {"qk_rope_head_dim", latent.rope_dim()},
                  {"v_head_dim", latent.value_dim()},
                  {"rope_interleave", latent.interleaved()},
                  {"first_k_dense_replace", DenseLayers(model).size()},
                  {"num_nextn_predict_layers", model.mtp().depth()}};
  const v1::Moe& moe = model.moe();
  if (moe.num_experts() == 0) return keys;
  Add(keys, {{"n_routed_experts", moe.num_experts()},
             {"n_shared_experts", moe.num_shared_experts()},
             {"n_group", LimitsGroups(moe) ? moe.num_groups() : 1},
             {"topk_group", LimitsGroups(moe) ? moe.top_groups() : 1},
             {"routed_scaling_factor", JsonFloat(moe.has_routed_scale() ? moe.routed_scale() : 1)},
             {"scoring_func", "sigmoid"},
             {"topk_method", "noaux_tc"}});
  return keys;
}

Members DecoderKeys(Family family, const v1::Model& model) {
  const v1::Moe& moe = model.moe();
  const bool has_dense = !DenseLayers(model).empty();
  Members keys = {
      {"hidden_size", model.hidden_size()},
      {"num_hidden_layers", model.num_layers()},
      {"num_attention_heads", model.num_attention_heads()},
      {"num_key_value_heads", model.num_kv_heads()},
      {"intermediate_size", has_dense ? model.ffn_hidden_size() : moe.expert_hidden_size()},
      {"hidden_act", model.activation() == v1::ACTIVATION_GEGLU ? "gelu_pytorch_tanh" : "silu"},
      {"rms_norm_eps", JsonFloat(model.norm_epsilon())},
      {"rope_theta", JsonFloat(model.rope_theta())},
      {"rope_scaling", RopeScaling(model.rope_scaling())}};
  Add(keys, family == Family::kDeepSeekV3 ? DeepSeekKeys(model)
                                          : Members{{"head_dim", model.head_dim()}});
  if (moe.num_experts() == 0) return keys;

  keys.emplace_back("num_experts_per_tok", moe.top_k());
  if (family == Family::kMixtral) {
    keys.emplace_back("num_local_experts", moe.num_experts());
    return keys;
  }
  Add(keys,
      {{"moe_intermediate_size", moe.expert_hidden_size()}, {"norm_topk_prob", moe.renormalize()}});
  if (family == Family::kQwen3Moe) {
    Add(keys, {{"num_experts", moe.num_experts()},
               {"decoder_sparse_step", 1},
               {"mlp_only_layers", Json::Array(DenseLayers(model))}});
  }
  return keys;
}

// transformers derives a step from the count, unless the config has both.
Members SwitchStackKeys(const v1::Model& model, bool encoder) {
  const std::string stack = encoder ? "encoder" : "decoder";
  const int layers = encoder ? model.num_layers() : model.num_decoder_layers();
  const int step = SparseStep(model, encoder).value_or(0);
  return {{absl::StrCat("num_sparse_", stack, "_layers"), step > 0 ? layers / step : 0},
          {stack + "_sparse_step", step}};
}

Members T5Keys(Family family, const v1::Model& model) {
  const v1::Moe& moe = model.moe();
  Members keys = {
      {"is_encoder_decoder", true},
      {"d_model", model.hidden_size()},
      {"d_kv", model.head_dim()},
      {"d_ff", moe.num_experts() > 0 ? moe.expert_hidden_size() : model.ffn_hidden_size()},
      {"num_layers", model.num_layers()},
      {"num_decoder_layers", model.num_decoder_layers()},
      {"num_heads", model.num_attention_heads()},
      {"relative_attention_num_buckets", model.relative_positions().buckets()},
      {"relative_attention_max_distance", model.relative_positions().max_distance()},
      {"layer_norm_epsilon", JsonFloat(model.norm_epsilon())}};
  const std::string activation = !IsGated(model.activation()) ? spec::EnumName(model.activation())
                                 : model.activation() == v1::ACTIVATION_GEGLU ? "gated-gelu"
                                                                              : "gated-silu";
  if (family == Family::kT5) {
    Add(keys, {{"feed_forward_proj", activation}, {"scale_decoder_outputs", model.scale_output()}});
    return keys;
  }
  Add(keys, {{"dense_act_fn", activation}, {"num_experts", moe.num_experts()}});
  Add(keys, SwitchStackKeys(model, true));
  Add(keys, SwitchStackKeys(model, false));
  return keys;
}

}  // namespace

Members ShapeKeys(Family family, const v1::Model& model) {
  Members keys = {{"architectures", Json::Array({Json(spec::ModelClass(family))})},
                  {"model_type", spec::ModelType(family)},
                  {"vocab_size", model.vocab_size()},
                  {"tie_word_embeddings", model.tie_embeddings()}};
  Add(keys, IsT5(model) ? T5Keys(family, model) : DecoderKeys(family, model));
  return keys;
}

}  // namespace baton::cli
