#include "spec/hugging_face_config.h"

#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "spec/problems.h"
#include "spec/yaml.h"

namespace baton::spec {
namespace {

// What transformers' configuration classes assume for a missing key.
struct Family {
  std::string_view model_type;
  std::string_view architecture;
  std::string_view expert_size_key;
  int vocab_size;
  int hidden_size;
  int layers;
  int kv_heads;
  int experts;
  int top_k;
  int expert_size;
  int max_positions;
  double norm_epsilon;
  double rope_theta;
};

constexpr Family kMixtral = {.model_type = "mixtral",
                             .architecture = "MixtralForCausalLM",
                             .expert_size_key = "intermediate_size",
                             .vocab_size = 32000,
                             .hidden_size = 4096,
                             .layers = 32,
                             .kv_heads = 8,
                             .experts = 8,
                             .top_k = 2,
                             .expert_size = 14336,
                             .max_positions = 131072,
                             .norm_epsilon = 1e-5,
                             .rope_theta = 1e6};

constexpr Family kQwen3Moe = {.model_type = "qwen3_moe",
                              .architecture = "Qwen3MoeForCausalLM",
                              .expert_size_key = "moe_intermediate_size",
                              .vocab_size = 151936,
                              .hidden_size = 2048,
                              .layers = 24,
                              .kv_heads = 4,
                              .experts = 128,
                              .top_k = 8,
                              .expert_size = 768,
                              .max_positions = 32768,
                              .norm_epsilon = 1e-6,
                              .rope_theta = 1e4};

// Typed access to a JSON object. A key that is missing, null or malformed gives the fallback.
class Object {
 public:
  Object(const YamlNode& node, Problems& problems) : node_(node), problems_(problems) {}

  const YamlNode* Find(std::string_view key) const {
    const YamlNode* value = node_.Find(key);
    return value == nullptr || value->is_empty() ? nullptr : value;
  }
  bool IsNull(std::string_view key) const { return node_.Find(key) && !Find(key); }

  int Size(std::string_view key, int fallback) const {
    if (!Find(key)) return fallback;
    const int64_t value = Find(key)->AsInteger().value_or(0);
    if (value > 0 && std::in_range<int>(value)) return static_cast<int>(value);
    Malformed(key, "a positive whole number");
    return fallback;
  }

  double Number(std::string_view key, double fallback) const {
    if (!Find(key)) return fallback;
    const double value = Find(key)->AsNumber().value_or(-1);
    if (value >= 0 && std::isfinite(value)) return value;
    Malformed(key, "a number of 0 or more");
    return fallback;
  }

  bool Flag(std::string_view key, bool fallback) const {
    if (!Find(key)) return fallback;
    if (!Find(key)->AsBool().has_value()) Malformed(key, "true or false");
    return Find(key)->AsBool().value_or(fallback);
  }

  std::string Text(std::string_view key, std::string_view fallback) const {
    return Find(key) ? Find(key)->text : std::string(fallback);
  }

  void Refuse(std::string_view key, std::string_view reason) const {
    problems_.ErrorAt((Find(key) ? Find(key) : &node_)->line, key, std::string(reason));
  }

  Object Inner(const YamlNode& node) const { return {node, problems_}; }

 private:
  void Malformed(std::string_view key, std::string_view expected) const {
    Refuse(key, absl::StrCat("expected ", expected, ", but found ", Find(key)->Describe()));
  }

  const YamlNode& node_;
  Problems& problems_;
};

// Before transformers 5 these settings were rope_theta and rope_scaling, and the latter still wins.
double ReadRopeTheta(const Object& config, const Family& family) {
  const YamlNode* scaling = config.Find("rope_scaling");
  const std::string_view key =
      scaling != nullptr && !scaling->entries.empty() ? "rope_scaling" : "rope_parameters";
  const YamlNode absent;
  const Object rope = config.Inner(config.Find(key) ? *config.Find(key) : absent);
  if (const std::string type = rope.Text("rope_type", rope.Text("type", "default"));
      type != "default") {
    config.Refuse(key, absl::StrCat("scaled RoPE (", type, ") is not supported"));
  }
  if (rope.Number("partial_rotary_factor", config.Number("partial_rotary_factor", 1)) != 1) {
    (rope.Find("partial_rotary_factor") ? rope : config)
        .Refuse("partial_rotary_factor", "RoPE over part of a head is not supported");
  }
  return rope.Number("rope_theta", config.Number("rope_theta", family.rope_theta));
}

v1::Model ReadShape(const Object& config, const Family& family) {
  const bool is_qwen = &family == &kQwen3Moe;
  v1::Model model;
  model.set_architecture(v1::ARCHITECTURE_GPT);
  model.set_num_layers(config.Size("num_hidden_layers", family.layers));
  model.set_hidden_size(config.Size("hidden_size", family.hidden_size));
  const int heads = config.Size("num_attention_heads", 32);
  model.set_num_attention_heads(heads);
  model.set_num_kv_heads(config.Size(
      "num_key_value_heads", config.IsNull("num_key_value_heads") ? heads : family.kv_heads));
  model.set_head_dim(config.Size("head_dim", model.hidden_size() / heads));
  model.set_qk_norm(is_qwen);
  model.set_vocab_size(config.Size("vocab_size", family.vocab_size));
  model.set_tie_embeddings(config.Flag("tie_word_embeddings", false));
  model.set_norm_epsilon(config.Number("rms_norm_eps", family.norm_epsilon));
  model.set_rope_theta(ReadRopeTheta(config, family));

  v1::Moe& moe = *model.mutable_moe();
  const int experts = config.Size("num_experts", family.experts);
  moe.set_num_experts(config.Size("num_local_experts", experts));
  if (config.Find("num_experts") && moe.num_experts() != experts) {
    config.Refuse("num_experts", "contradicts num_local_experts");
  }
  moe.set_top_k(config.Size("num_experts_per_tok", family.top_k));
  moe.set_expert_hidden_size(config.Size(family.expert_size_key, family.expert_size));
  moe.set_renormalize(!is_qwen || config.Flag("norm_topk_prob", false));
  return model;
}

void RefuseUnsupported(const Object& config, const Family& family, int layers) {
  if (const YamlNode* classes = config.Find("architectures")) {
    for (const auto& name : classes->items) {
      if (name->text == family.architecture) continue;
      config.Refuse("architectures", absl::StrCat(name->Describe(), " is not supported; only ",
                                                  family.architecture, " is"));
    }
  }
  if (const std::string activation = config.Text("hidden_act", "silu");
      activation != "silu" && activation != "swish") {
    config.Refuse("hidden_act", absl::StrCat(activation, " is not supported; experts use silu"));
  }
  if (config.Flag("attention_bias", false)) {
    config.Refuse("attention_bias", "biases are not supported");
  }
  if (config.Number("attention_dropout", 0) != 0) {
    config.Refuse("attention_dropout", "dropout is not supported; set it to 0 to train without");
  }
  if (config.Number("router_jitter_noise", 0) != 0) {
    config.Refuse("router_jitter_noise", "jitter is not supported; set it to 0 to train without");
  }
  if (config.Find("quantization_config")) {
    config.Refuse("quantization_config",
                  "quantized weights are not supported; use the model's bf16 release");
  }
  if (config.Size("decoder_sparse_step", 1) != 1) {
    config.Refuse("decoder_sparse_step", "dense layers are not supported");
  }
  if (const YamlNode* dense = config.Find("mlp_only_layers")) {
    for (const auto& layer : dense->items) {
      if (layer->AsInteger().value_or(0) >= layers) continue;
      config.Refuse("mlp_only_layers", "dense layers are not supported");
      break;
    }
  }
}

std::optional<int64_t> ReadSlidingWindow(const Object& config, const Family& family) {
  const bool in_use = &family == &kQwen3Moe ? config.Flag("use_sliding_window", false) &&
                                                  !config.IsNull("sliding_window")
                                            : config.Find("sliding_window") != nullptr;
  if (!in_use) return std::nullopt;
  return config.Size("sliding_window", 4096);
}

}  // namespace

absl::StatusOr<HuggingFaceConfig> ReadHuggingFaceConfig(const std::string& path) {
  Problems problems(path);
  const std::shared_ptr<const YamlNode> root = ReadYamlFile(path, problems);
  if (root == nullptr) return problems.ToStatus();
  const Object config(*root, problems);

  const std::string type = config.Text("model_type", "");
  if (type != kMixtral.model_type && type != kQwen3Moe.model_type) {
    config.Refuse("model_type",
                  absl::StrCat(type.empty() ? "missing" : absl::StrCat(type, " is not supported"),
                               "; this release reads mixtral and qwen3_moe"));
    return problems.ToStatus();
  }
  const Family& family = type == kMixtral.model_type ? kMixtral : kQwen3Moe;

  HuggingFaceConfig result = {
      .model = ReadShape(config, family),
      .router_aux_loss_coef = config.Number("router_aux_loss_coef", 0.001),
      .sliding_window = ReadSlidingWindow(config, family),
      .max_position_embeddings = config.Size("max_position_embeddings", family.max_positions),
      .pad_token_id =
          config.Find("pad_token_id") ? config.Find("pad_token_id")->AsInteger() : std::nullopt};
  RefuseUnsupported(config, family, result.model.num_layers());
  RETURN_IF_ERROR(problems.ToStatus());

  // transformers pools all layers into one loss that is k when balanced; ours is 1 for each layer.
  v1::Moe& moe = *result.model.mutable_moe();
  moe.set_aux_loss_coeff(result.router_aux_loss_coef * moe.top_k() / result.model.num_layers());
  return result;
}

}  // namespace baton::spec
