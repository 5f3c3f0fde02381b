#include <cmath>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "parameters/declaration.h"
#include "spec/layers.h"
#include "spec/model_keys.h"
#include "spec/rules.h"

namespace baton::spec {
namespace {

constexpr std::string_view kLayers = "num_layers";
constexpr std::string_view kHidden = "hidden_size";
constexpr std::string_view kHeads = "num_attention_heads";

void RequireShape(ModelKeys& keys, Problems& problems) {
  const auto missing = [&](std::string_view key) { return keys.Missing(key) && keys.Sound({key}); };
  if (missing(kLayers) && missing(kHidden) && missing(kHeads)) {
    problems.Error("model", "needs init_from, or num_layers, hidden_size and num_attention_heads");
  }
  for (const std::string_view key : {kLayers, kHidden, kHeads}) {
    keys.Require(key, "is required without init_from");
  }
}

void ResolveStacks(ModelKeys& keys) {
  v1::Model& model = keys.model();
  if (!IsT5(model)) {
    for (const char* key : {"num_decoder_layers", "relative_positions", "scale_output"}) {
      keys.Forbid(key, "applies only to `architecture: t5`");
    }
    return;
  }
  if (model.mtp().depth() > 0) keys.Error("mtp.depth", "applies only to `architecture: gpt`");
  if (keys.NeedsDeriving("num_decoder_layers", {kLayers})) {
    model.set_num_decoder_layers(model.num_layers());
  }
  if (keys.NeedsDeriving("scale_output", {"tie_embeddings"})) {
    model.set_scale_output(model.tie_embeddings());
  }
  // That of T5 and Switch Transformers, so that the model can be exported as one.
  if (!model.has_init_from()) keys.Default("activation", "relu");
}

void ResolveDenseWidth(ModelKeys& keys) {
  constexpr std::string_view kWidth = "ffn_hidden_size";
  v1::Model& model = keys.model();
  if (!keys.Sound({"moe.num_experts", "moe.experts_by_layer", "moe.dense_layers",
                   "moe.layer_interval", "moe.residual"})) {
    return;
  }
  if (HasDenseMlp(model)) {
    if (keys.NeedsDeriving(kWidth, {kHidden, "activation"})) {
      model.set_ffn_hidden_size(UsualWidth(model, 1));
    }
  } else if (!model.upcycle()) {
    keys.Forbid(kWidth,
                "is the width of a dense MLP, but every layer has experts; did you mean "
                "`moe.expert_hidden_size`, or `moe.num_experts: 0` for a dense model?");
  }
}

void ResolveInitialWeights(ModelKeys& keys) {
  v1::Model& model = keys.model();
  if (model.has_init_from()) return;
  if (keys.Sound({"init_from"})) {
    keys.Forbid("upcycle", "needs init_from, to name the dense model");
  }
  if (model.has_init_std()) return;
  model.set_init_std(kUsualStd);
  if (!IsT5(model) || !keys.Sound({kHidden, "head_dim"})) return;
  // T5 does not scale its attention scores, whose deviation starts at std^2 x hidden x
  // sqrt(head_dim). Much above 1, the softmax saturates.
  const double largest = 1 / std::sqrt(model.hidden_size() * std::sqrt(model.head_dim()));
  if (largest >= kUsualStd) return;
  model.set_init_std(std::floor(largest * 1e5) / 1e5);
  keys.Note("init_std", absl::StrCat("defaults to ", model.init_std(),
                                     " at this width, because t5 does not scale its attention"));
}

// In floating point, because an exact count could overflow.
void CheckSize(const v1::Model& model, Problems& problems) {
  constexpr double kMostParameters = 1e14;
  if (!problems.Sound({"model"})) return;
  const v1::Moe& moe = model.moe();
  const v1::LatentAttention& latent = model.latent_attention();
  const double hidden = model.hidden_size();
  const double heads = model.num_attention_heads();
  const double head_size = model.head_dim() + latent.value_dim();
  const double attention = (2 * hidden * (heads + model.num_kv_heads()) +
                            heads * (latent.query_rank() + latent.kv_rank())) *
                           head_size;
  const Blocks blocks(model);
  double parameters = 0;
  for (int layer = 0; layer < blocks.main_layers(); ++layer) {
    const double experts = ExpertsOfLayer(model, layer);
    const double sparse = (experts + moe.num_shared_experts()) * moe.expert_hidden_size();
    const double dense = experts == 0 || moe.residual() ? model.ffn_hidden_size() : 0;
    parameters +=
        attention * (IsT5(model) && !blocks.InEncoder(layer) ? 2 : 1) +
        (IsGated(model.activation()) ? 3 : 2) * hidden * ((experts > 0 ? sparse : 0) + dense);
  }
  if (parameters > kMostParameters) {
    problems.Error("model", absl::StrFormat("has %.1e parameters; the limit is %.0e", parameters,
                                            kMostParameters));
  }
}

}  // namespace

void ResolveModel(const v1::JobSpec& given, v1::JobSpec& job, Problems& problems) {
  ModelKeys keys(given, job, problems);
  RequireShape(keys, problems);
  if (keys.Sound({"architecture"})) {
    ResolveStacks(keys);
  } else {
    problems.Doubt("model.num_decoder_layers");
  }
  ResolveAttention(keys);
  ResolveMoe(keys);
  ResolveDenseWidth(keys);
  ResolveInitialWeights(keys);
  CheckSize(job.model(), problems);
}

}  // namespace baton::spec
