#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "parameters/declaration.h"
#include "spec/model_keys.h"

namespace baton::spec {
namespace {

constexpr std::string_view kHidden = "hidden_size";
constexpr std::string_view kHeads = "num_attention_heads";
constexpr std::string_view kKvHeads = "num_kv_heads";
constexpr std::string_view kHeadDim = "head_dim";

bool HasPlainAttention(const v1::Model& model) {
  return !IsT5(model) && !model.has_latent_attention();
}

void ResolveHeadDim(ModelKeys& keys) {
  v1::Model& model = keys.model();
  // RoPE turns pairs of elements.
  const int unit = keys.Sound({"architecture"}) && HasPlainAttention(model) ? 2 : 1;
  if (model.head_dim() % unit != 0) {
    keys.Error(kHeadDim, absl::StrCat("must be even for RoPE, but is ", model.head_dim()));
  }
  const int heads = model.num_attention_heads();
  if (!model.has_head_dim() && keys.Sound({kHidden, kHeads, kHeadDim}) &&
      model.hidden_size() % (unit * heads) != 0) {
    keys.Error(kHeads, absl::StrCat("hidden_size (", model.hidden_size(), ") does not divide into ",
                                    heads, unit == 2 ? " heads of an even size" : " heads",
                                    "; change one, or give head_dim"));
  }
  if (keys.NeedsDeriving(kHeadDim, {kHidden, kHeads})) {
    model.set_head_dim(model.hidden_size() / heads);
  }
}

void ResolveKvHeads(ModelKeys& keys) {
  v1::Model& model = keys.model();
  const int heads = model.num_attention_heads();
  if (keys.NeedsDeriving(kKvHeads, {kHeads})) model.set_num_kv_heads(heads);
  if (!keys.Sound({kHeads, kKvHeads}) || model.num_kv_heads() == heads) return;
  if (!HasPlainAttention(model)) {
    keys.Error(kKvHeads, absl::StrCat("must equal num_attention_heads (", heads, ") with ",
                                      IsT5(model) ? "`architecture: t5`" : "latent_attention"));
  } else if (heads % model.num_kv_heads() != 0) {
    keys.Error(kKvHeads, absl::StrCat(model.num_kv_heads(),
                                      " does not divide num_attention_heads (", heads, ")"));
  }
}

void ResolveLatentAttention(ModelKeys& keys) {
  constexpr std::string_view kRopeDim = "latent_attention.rope_dim";
  v1::Model& model = keys.model();
  v1::LatentAttention& latent = *model.mutable_latent_attention();
  if (model.qk_norm()) {
    keys.Error("qk_norm", "does not combine with latent_attention, which has norms of its own");
  }
  keys.Require("latent_attention.kv_rank", "is required: the size that keys and values shrink to");
  keys.Default("latent_attention.query_rank", "0");
  keys.Default("latent_attention.interleaved", "false");
  // A third, as in DeepSeek-V3.
  if (keys.NeedsDeriving(kRopeDim, {kHeadDim})) {
    latent.set_rope_dim(std::max(model.head_dim() / 6, 1) * 2);
  }
  if (latent.rope_dim() % 2 != 0) {
    keys.Error(kRopeDim, absl::StrCat("must be even, but is ", latent.rope_dim()));
  } else if (keys.Sound({kHeadDim}) && latent.rope_dim() >= model.head_dim()) {
    keys.Error(kRopeDim, absl::StrCat(latent.rope_dim(), " must be less than head_dim (",
                                      model.head_dim(), "), of which it is a part"));
  }
  if (keys.NeedsDeriving("latent_attention.value_dim", {kHeadDim, kRopeDim})) {
    latent.set_value_dim(model.head_dim() - latent.rope_dim());
  }
}

void ResolveLlama3(ModelKeys& keys) {
  constexpr std::string_view kLow = "rope_scaling.low_frequency_factor";
  constexpr std::string_view kHigh = "rope_scaling.high_frequency_factor";
  const v1::RopeScaling& scaling = keys.model().rope_scaling();
  if (scaling.type() != v1::ROPE_TYPE_LLAMA3) {
    for (const std::string_view key : {kLow, kHigh}) {
      keys.Forbid(key, "applies only to `type: llama3`");
    }
    return;
  }
  keys.Default(kLow, "1");
  keys.Default(kHigh, "4");
  if (keys.Sound({kLow}) && scaling.high_frequency_factor() <= scaling.low_frequency_factor()) {
    keys.Error(kHigh,
               absl::StrCat(scaling.high_frequency_factor(), " must exceed low_frequency_factor (",
                            scaling.low_frequency_factor(), ")"));
  }
}

void ResolveYarn(ModelKeys& keys) {
  constexpr std::string_view kFast = "rope_scaling.beta_fast";
  constexpr std::string_view kSlow = "rope_scaling.beta_slow";
  constexpr std::string_view kTruncate = "rope_scaling.truncate";
  constexpr std::string_view kFactor = "rope_scaling.attention_factor";
  constexpr std::string_view kScale = "rope_scaling.mscale";
  constexpr std::string_view kScaleAll = "rope_scaling.mscale_all_dim";
  const v1::Model& model = keys.model();
  const v1::RopeScaling& scaling = model.rope_scaling();
  if (scaling.type() != v1::ROPE_TYPE_YARN) {
    for (const std::string_view key : {kFast, kSlow, kTruncate, kFactor, kScale, kScaleAll}) {
      keys.Forbid(key, "applies only to `type: yarn`");
    }
    return;
  }
  keys.Default(kFast, "32");
  keys.Default(kSlow, "1");
  keys.Default(kTruncate, "true");
  if (keys.Sound({kSlow}) && scaling.beta_fast() < scaling.beta_slow()) {
    keys.Error(kFast, absl::StrCat(scaling.beta_fast(), " is less than beta_slow (",
                                   scaling.beta_slow(), ")"));
  }
  if (model.rope_theta() == 1) keys.Error("rope_theta", "must exceed 1 for yarn");
  // They give the attention factor as a ratio. Latent attention also scales by the second alone.
  if (scaling.mscale() > 0 && scaling.mscale_all_dim() > 0 && !scaling.has_attention_factor()) {
    return;
  }
  if (scaling.mscale() > 0 && keys.Given(kScale)) {
    keys.Warning(kScale, "is used only with mscale_all_dim, and without attention_factor");
  }
  if (scaling.mscale_all_dim() > 0 && keys.Given(kScaleAll) && !model.has_latent_attention()) {
    keys.Warning(kScaleAll, "is used only with mscale, and without attention_factor");
  }
}

void ResolveRopeScaling(ModelKeys& keys) {
  constexpr std::string_view kLength = "rope_scaling.original_length";
  keys.Require("rope_scaling.factor", "is required: how many times longer the context becomes");
  if (!keys.Require("rope_scaling.type", "is required: linear, llama3 or yarn")) return;
  if (keys.model().rope_scaling().type() == v1::ROPE_TYPE_LINEAR) {
    keys.Forbid(kLength, "applies only to the types llama3 and yarn");
  } else {
    keys.Require(kLength, "is required: the context that the model was first trained with");
  }
  ResolveLlama3(keys);
  ResolveYarn(keys);
}

void ResolveRelativePositions(ModelKeys& keys) {
  constexpr std::string_view kBuckets = "relative_positions.buckets";
  constexpr std::string_view kDistance = "relative_positions.max_distance";
  keys.Default(kBuckets, "32");
  keys.Default(kDistance, "128");
  // Half of the decoder's buckets hold one distance each, and the others share the rest.
  const v1::RelativePositions& positions = keys.model().relative_positions();
  if (keys.Sound({kBuckets}) && positions.max_distance() <= positions.buckets() / 2) {
    keys.Error(kDistance, absl::StrCat(positions.max_distance(), " must exceed half of the ",
                                       positions.buckets(), " buckets"));
  }
}

}  // namespace

void ResolveAttention(ModelKeys& keys) {
  const v1::Model& model = keys.model();
  if (IsT5(model)) {
    constexpr std::string_view kOnlyGpt = "applies only to `architecture: gpt`";
    if (model.qk_norm()) keys.Error("qk_norm", std::string(kOnlyGpt));
    keys.Forbid("latent_attention", kOnlyGpt);
    for (const char* key : {"rope_theta", "rope_scaling"}) {
      keys.Forbid(key, absl::StrCat(kOnlyGpt, "; t5 has relative_positions in place of RoPE"));
    }
    ResolveRelativePositions(keys);
  } else {
    keys.Default("rope_theta", "10000");
  }
  ResolveKvHeads(keys);
  ResolveHeadDim(keys);
  if (model.has_latent_attention()) ResolveLatentAttention(keys);
  if (model.has_rope_scaling()) ResolveRopeScaling(keys);
}

}  // namespace baton::spec
