#include <algorithm>
#include <cmath>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "spec/fields.h"
#include "spec/rules.h"

namespace baton::spec {
namespace {

constexpr std::string_view kLayers = "model.num_layers";
constexpr std::string_view kHidden = "model.hidden_size";
constexpr std::string_view kHeads = "model.num_attention_heads";
constexpr std::string_view kKvHeads = "model.num_kv_heads";
constexpr std::string_view kHeadDim = "model.head_dim";
constexpr std::string_view kExperts = "model.moe.num_experts";
constexpr std::string_view kTopK = "model.moe.top_k";
constexpr std::string_view kExpertSize = "model.moe.expert_hidden_size";

void RequireShape(const v1::JobSpec& job, Problems& problems) {
  const auto missing = [&](std::string_view key) {
    return !ValueText(job, key) && problems.Sound({key});
  };
  if (missing(kLayers) && missing(kHidden) && missing(kHeads)) {
    problems.Error("model", "needs init_from, or num_layers, hidden_size and num_attention_heads");
  }
  for (const std::string_view key : {kLayers, kHidden, kHeads}) {
    if (missing(key)) problems.Error(key, "is required without init_from");
  }
}

void ResolveHeadDim(v1::Model& model, Problems& problems) {
  if (!problems.Sound({kHeadDim})) return;
  if (model.has_head_dim()) {
    if (model.head_dim() % 2 == 0) return;
    return problems.Error(kHeadDim,
                          absl::StrCat("must be even for RoPE, but is ", model.head_dim()));
  }
  if (problems.Sound({kHidden, kHeads})) {
    const int heads = model.num_attention_heads();
    if (model.hidden_size() % (2 * heads) == 0) {
      return model.set_head_dim(model.hidden_size() / heads);
    }
    problems.Error(
        kHeads, absl::StrCat("hidden_size (", model.hidden_size(), ") does not divide into ", heads,
                             " heads of an even size; change one, or give head_dim"));
  }
  problems.Doubt(kHeadDim);
}

void ResolveKvHeads(v1::Model& model, Problems& problems) {
  if (!model.has_num_kv_heads()) {
    model.set_num_kv_heads(model.num_attention_heads());
    if (!problems.Sound({kHeads})) problems.Doubt(kKvHeads);
  } else if (problems.Sound({kHeads, kKvHeads}) &&
             model.num_attention_heads() % model.num_kv_heads() != 0) {
    problems.Error(kKvHeads,
                   absl::StrCat(model.num_kv_heads(), " does not divide num_attention_heads (",
                                model.num_attention_heads(), ")"));
  }
}

void ResolveMoe(v1::Model& model, Problems& problems) {
  v1::Moe& moe = *model.mutable_moe();
  if (!moe.has_top_k()) {
    moe.set_top_k(std::min(2, moe.num_experts()));
    if (!problems.Sound({kExperts})) problems.Doubt(kTopK);
  } else if (problems.Sound({kExperts, kTopK}) && moe.top_k() > moe.num_experts()) {
    problems.Error(kTopK,
                   absl::StrCat(moe.top_k(), " exceeds num_experts (", moe.num_experts(), ")"));
  }
  if (problems.Sound({kExperts, kTopK, "model.moe.renormalize"}) && moe.top_k() == 1 &&
      moe.num_experts() > 1 && moe.renormalize()) {
    problems.Warning(kTopK,
                     "one renormalised weight is always 1, so the router gets no language-model "
                     "gradient; set renormalize: false");
  }

  if (moe.has_expert_hidden_size()) return;
  if (!problems.Sound({kHidden, kTopK})) return problems.Doubt(kExpertSize);
  // The chosen experts together cost as much as a dense SwiGLU layer of the usual width.
  constexpr int kAlignment = 16;
  const double width = 8.0 * model.hidden_size() / (3.0 * moe.top_k());
  moe.set_expert_hidden_size(static_cast<int>(std::ceil(width / kAlignment)) * kAlignment);
}

// In floating point, because an exact count could overflow.
void CheckSize(const v1::Model& model, Problems& problems) {
  constexpr double kMostParameters = 1e14;
  if (!problems.Sound({kLayers, kHidden, kHeads, kKvHeads, kHeadDim, kExperts, kExpertSize}))
    return;
  const double rows =
      2.0 * model.head_dim() * (model.num_attention_heads() + model.num_kv_heads()) +
      3.0 * model.moe().num_experts() * model.moe().expert_hidden_size();
  const double parameters = rows * model.hidden_size() * model.num_layers();
  if (parameters > kMostParameters) {
    problems.Error("model", absl::StrFormat("has %.1e parameters; the limit is %.0e", parameters,
                                            kMostParameters));
  }
}

}  // namespace

void ResolveModel(v1::JobSpec& job, Problems& problems) {
  RequireShape(job, problems);
  v1::Model& model = *job.mutable_model();
  if (!model.has_init_from() && !model.has_init_std()) model.set_init_std(0.02);
  ResolveKvHeads(model, problems);
  ResolveHeadDim(model, problems);
  ResolveMoe(model, problems);
  CheckSize(model, problems);
}

}  // namespace baton::spec
