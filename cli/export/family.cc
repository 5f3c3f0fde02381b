#include "cli/export/family.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "parameters/declaration.h"

namespace baton::cli {
namespace {

using spec::Family;

// Attention and the presence of experts leave one candidate.
Family NearestFamily(const v1::Model& model) {
  const bool dense = model.moe().num_experts() == 0;
  if (IsT5(model)) return dense ? Family::kT5 : Family::kSwitch;
  if (model.has_latent_attention()) return Family::kDeepSeekV3;
  if (model.qk_norm()) return dense ? Family::kQwen3 : Family::kQwen3Moe;
  return dense ? Family::kLlama : Family::kMixtral;
}

class Obstacles {
 public:
  Obstacles(const v1::Model& model, Family family)
      : model_(model), moe_(model.moe()), family_(family) {}

  std::vector<std::string> List() && {
    CheckBody();
    if (moe_.num_experts() > 0) {
      CheckRouter();
      CheckLayers();
    }
    return std::move(lines_);
  }

 private:
  bool Is(Family family) const { return family_ == family; }

  void AddIf(bool present, std::string_view key, std::string_view reason) {
    if (present) lines_.push_back(absl::StrCat("  model.", key, ": ", reason));
  }

  void CheckBody() {
    const bool gated = IsGated(model_.activation());
    AddIf(!IsT5(model_) && !gated, "activation", "it only has swiglu and geglu");
    AddIf(Is(Family::kSwitch) && gated, "activation", "it only has relu and gelu");
    AddIf(Is(Family::kSwitch) && model_.scale_output() != model_.tie_embeddings(), "scale_output",
          "it scales the output exactly when it ties the embeddings");
    AddIf(Is(Family::kLlama) && model_.hidden_size() % model_.num_attention_heads() != 0,
          "num_attention_heads", "it needs them to divide hidden_size");
    AddIf(!Is(Family::kDeepSeekV3) && model_.mtp().depth() > 0, "mtp.depth",
          "it has no multi-token prediction modules; --without-mtp leaves them out");
  }

  void CheckRouter() {
    AddIf(moe_.gate() == v1::GATE_NOISY, "moe.gate", "it has no place for a noisy gate's weights");
    AddIf(moe_.residual(), "moe.residual", "it mixes no dense MLP with the experts");
    const bool sigmoid = moe_.score() == v1::SCORE_SIGMOID;
    if (Is(Family::kDeepSeekV3)) {
      AddIf(!sigmoid, "moe.score", "it only has sigmoid");
      AddIf(LimitsGroups(moe_) && moe_.group_score_experts() != 2, "moe.group_score_experts",
            "it scores a group by its best 2");
      AddIf(moe_.num_experts() < 2, "moe.num_experts", "it needs at least 2");
      return;
    }
    AddIf(sigmoid, "moe.score", "it only has softmax");
    AddIf(moe_.selection_bias(), "moe.selection_bias", "it has no bias to choose experts by");
    AddIf(LimitsGroups(moe_), "moe.num_groups", "it has no groups of experts");
    AddIf(moe_.has_routed_scale() && moe_.routed_scale() != 1, "moe.routed_scale",
          "it does not scale the routing weights");
    AddIf(moe_.num_shared_experts() > 0, "moe.num_shared_experts", "it has no shared experts");
    AddIf(Is(Family::kMixtral) && !moe_.renormalize(), "moe.renormalize",
          "it always renormalises, and qwen3_moe, which need not, has qk_norm");
    AddIf(Is(Family::kSwitch) && moe_.top_k() != 1, "moe.top_k", "it chooses one expert");
    AddIf(Is(Family::kSwitch) && moe_.renormalize(), "moe.renormalize", "it never renormalises");
  }

  void CheckLayers() {
    std::vector<int> experts(Blocks(model_).main_layers());
    for (int i = 0; i < std::ssize(experts); ++i) experts[i] = ExpertsOfLayer(model_, i);
    const int64_t dense = std::ranges::count(experts, 0);
    AddIf(dense + std::ranges::count(experts, moe_.num_experts()) != std::ssize(experts),
          "moe.experts_by_layer", "its layers with experts all have the same number");
    if (dense == 0) return;

    const std::string_view key = !moe_.experts_by_layer().empty() ? "moe.experts_by_layer"
                                 : moe_.layer_interval() > 1      ? "moe.layer_interval"
                                                                  : "moe.dense_layers";
    AddIf(Is(Family::kMixtral), key,
          "it has no dense layers, and qwen3_moe, which has, needs qk_norm");
    AddIf(Is(Family::kDeepSeekV3) && !std::ranges::is_sorted(experts), key,
          "only its first layers can be dense");
    if (!Is(Family::kSwitch)) return;
    AddIf(!SparseStep(model_, true) || !SparseStep(model_, false), key,
          "a stack has experts in every layer, or in layers 1, 1 + n, 1 + 2n..., counted from 0");
    AddIf(moe_.expert_hidden_size() != model_.ffn_hidden_size(), "moe.expert_hidden_size",
          "its experts are as wide as its dense MLPs");
  }

  const v1::Model& model_;
  const v1::Moe& moe_;
  const Family family_;
  std::vector<std::string> lines_;
};

}  // namespace

std::optional<int> SparseStep(const v1::Model& model, bool of_encoder) {
  const int first = of_encoder ? 0 : model.num_layers();
  const int layers = of_encoder ? model.num_layers() : model.num_decoder_layers();
  for (int step = 0; step <= layers; ++step) {
    int layer = 0;
    while (layer < layers &&
           spec::IsSwitchLayer(layer, step) == (ExpertsOfLayer(model, first + layer) > 0)) {
      ++layer;
    }
    if (layer == layers) return step;
  }
  return std::nullopt;
}

absl::StatusOr<Family> ChooseFamily(const v1::Model& model) {
  const Family family = NearestFamily(model);
  const std::vector<std::string> obstacles = Obstacles(model, family).List();
  if (obstacles.empty()) return family;
  return absl::InvalidArgumentError(
      absl::StrCat("no Hugging Face family expresses this model. The nearest is ",
                   spec::ModelType(family), ", but:\n", absl::StrJoin(obstacles, "\n")));
}

}  // namespace baton::cli
