#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "parameters/declaration.h"
#include "spec/layers.h"
#include "spec/model_keys.h"
#include "spec/names.h"

namespace baton::spec {
namespace {

constexpr std::string_view kExperts = "moe.num_experts";
constexpr std::string_view kByLayer = "moe.experts_by_layer";
constexpr std::string_view kDenseLayers = "moe.dense_layers";
constexpr std::string_view kInterval = "moe.layer_interval";
constexpr std::string_view kTopK = "moe.top_k";
constexpr std::string_view kGate = "moe.gate";
constexpr std::string_view kRenormalize = "moe.renormalize";
constexpr std::string_view kScope = "moe.balance_scope";
constexpr std::string_view kBias = "moe.selection_bias";
constexpr std::string_view kBiasRate = "moe.bias_update_rate";
constexpr std::string_view kGroups = "moe.num_groups";
constexpr std::string_view kTopGroups = "moe.top_groups";
constexpr std::string_view kGroupScore = "moe.group_score_experts";
constexpr std::string_view kCapacity = "moe.capacity_factor";
constexpr std::string_view kEvalCapacity = "moe.eval_capacity_factor";
constexpr std::string_view kDropPolicy = "moe.drop_policy";

constexpr std::string_view kNoExperts =
    "leaves no layer with experts; for a dense model, write `num_experts: 0` instead";

class MoeRules {
 public:
  explicit MoeRules(ModelKeys& keys)
      : keys_(keys), model_(keys.model()), moe_(*keys.model().mutable_moe()) {}

  void Run() {
    if (!moe_.experts_by_layer().empty()) {
      ResolveExpertsByLayer();
    } else if (keys_.NeedsDeriving(kExperts, {kByLayer})) {
      moe_.set_num_experts(8);
    }
    if (keys_.Sound({kExperts}) && moe_.num_experts() == 0) return ForbidAllOthers();
    CheckLayerPattern();
    ResolveTopK();
    ResolveWeights();
    ResolveWidth();
    ResolveBalancing();
    ResolveGroups();
    ResolveCapacity();
    if (moe_.gate() == v1::GATE_SWITCH) keys_.Default("moe.jitter", "0.01");
    if (moe_.gate() == v1::GATE_NOISY) CheckNoisyGate();
  }

 private:
  bool KnowsLayers() const { return keys_.Sound({"num_layers", "num_decoder_layers"}); }
  bool KnowsExperts() const { return keys_.Sound({kExperts, kByLayer}); }

  // Such as "num_experts (8)".
  std::string FewestInWords() const {
    return absl::StrCat(
        moe_.experts_by_layer().empty() ? "num_experts (" : "the fewest in experts_by_layer (",
        FewestExperts(model_), ")");
  }

  void ResolveExpertsByLayer() {
    constexpr std::string_view kReplaced = "does not combine with experts_by_layer";
    keys_.Forbid(kDenseLayers, kReplaced);
    keys_.Forbid(kInterval, kReplaced, "1");
    const int most = std::ranges::max(moe_.experts_by_layer());
    const int layers = KnowsLayers() ? Blocks(model_).main_layers() : moe_.experts_by_layer_size();
    if (moe_.experts_by_layer_size() != layers) {
      keys_.Error(
          kByLayer,
          absl::StrCat("needs one entry a layer",
                       IsT5(model_) ? " of the encoder and then of the decoder" : "",
                       ", which makes ", layers, ", but has ", moe_.experts_by_layer_size()));
    } else if (most == 0) {
      keys_.Error(kByLayer, std::string(kNoExperts));
    }
    if (keys_.NeedsDeriving(kExperts, {kByLayer})) moe_.set_num_experts(most);
    if (keys_.Sound({kByLayer}) && moe_.num_experts() != most) {
      keys_.Error(kExperts,
                  absl::StrCat("is ", moe_.num_experts(), ", but the most in experts_by_layer is ",
                               most, "; remove this key"));
    }
  }

  void ForbidAllOthers() {
    const google::protobuf::Descriptor& type = *v1::Moe::descriptor();
    for (int i = 0; i < type.field_count(); ++i) {
      const std::string key = absl::StrCat("moe.", type.field(i)->name());
      if (key != kExperts) keys_.Forbid(key, "does nothing, because the model has no experts");
    }
  }

  void CheckLayerPattern() {
    if (!KnowsLayers() || !KnowsExperts() || !keys_.Sound({kDenseLayers, kInterval})) return;
    for (int layer = 0; layer < Blocks(model_).main_layers(); ++layer) {
      if (ExpertsOfLayer(model_, layer) > 0) return;
    }
    keys_.Error(moe_.dense_layers() > 0 ? kDenseLayers : kInterval, std::string(kNoExperts));
  }

  void ResolveTopK() {
    const int of_gate = moe_.gate() == v1::GATE_SWITCH ? 1 : moe_.gate() == v1::GATE_GSHARD ? 2 : 0;
    if (keys_.NeedsDeriving(kTopK, {kExperts, kByLayer, kGate})) {
      moe_.set_top_k(of_gate > 0 ? of_gate : std::min(2, FewestExperts(model_)));
    }
    if (of_gate > 0 && keys_.Sound({kGate}) && moe_.top_k() != of_gate) {
      keys_.Error(kTopK, absl::StrCat("must be ", of_gate, " with `gate: ", EnumName(moe_.gate()),
                                      "`, but is ", moe_.top_k()));
    } else if (KnowsExperts() && moe_.top_k() > FewestExperts(model_)) {
      keys_.Error(kTopK, absl::StrCat(moe_.top_k(), " exceeds ", FewestInWords()));
    }
  }

  void ResolveWeights() {
    keys_.Default(kRenormalize, moe_.gate() == v1::GATE_SWITCH ? "false" : "true");
    if (keys_.Sound({kExperts, kTopK, kRenormalize}) && moe_.top_k() == 1 &&
        moe_.num_experts() > 1 && moe_.renormalize()) {
      keys_.Warning(kTopK,
                    "one renormalised weight is always 1, so the router gets no language-model "
                    "gradient; set renormalize: false");
    }
  }

  void ResolveWidth() {
    if (!keys_.NeedsDeriving("moe.expert_hidden_size",
                             {"hidden_size", "activation", "ffn_hidden_size", kTopK})) {
      return;
    }
    const bool copied = model_.upcycle() && model_.has_ffn_hidden_size();
    moe_.set_expert_hidden_size(copied ? model_.ffn_hidden_size()
                                       : UsualWidth(model_, moe_.top_k()));
  }

  void ResolveBalancing() {
    keys_.Default("moe.aux_loss_coeff", "0.01");
    keys_.Default("moe.z_loss_coeff", "0");
    if (keys_.Given(kScope) && moe_.aux_loss_coeff() == 0) {
      keys_.Warning(kScope, "does nothing, because aux_loss_coeff is 0");
    }

    if (!keys_.Sound({kBias, kBiasRate})) return;
    const bool has_weights = model_.has_init_from() && !model_.upcycle();
    if (moe_.bias_update_rate() > 0 && !has_weights) keys_.Default(kBias, "true");
    if (!moe_.selection_bias()) {
      return keys_.Forbid(kBiasRate, has_weights ? "needs a selection bias, which the model in "
                                                   "init_from does not have"
                                                 : "does nothing with `selection_bias: false`");
    }
    // A bias that came with the weights stays as it is, unless the job says otherwise.
    keys_.Default(kBiasRate, keys_.Given(kBias) && !has_weights ? "0.001" : "0");
    if (moe_.bias_update_rate() == 0 && !has_weights) {
      keys_.Warning(kBias, "never moves, because bias_update_rate is 0");
    }
  }

  void ResolveGroups() {
    if (!keys_.Sound({kGroups})) return;
    const int groups = moe_.num_groups();
    if (groups <= 1) {
      constexpr std::string_view kNoGroups = "applies only with a num_groups of 2 or more";
      keys_.Forbid(kTopGroups, kNoGroups, "1");
      return keys_.Forbid(kGroupScore, kNoGroups);
    }
    if (KnowsExperts() && ExpertDivisor(model_) % groups != 0) {
      keys_.Error(kGroups,
                  absl::StrCat(groups, " does not divide ",
                               moe_.experts_by_layer().empty() ? FewestInWords()
                                                               : "each count in experts_by_layer"));
    }
    keys_.Require(kTopGroups, "is required with num_groups: how many of them a token may use");
    const int kept = moe_.top_groups();
    if (kept > groups) {
      keys_.Error(kTopGroups, absl::StrCat(kept, " exceeds num_groups (", groups, ")"));
    } else if (kept == groups && keys_.Given(kTopGroups) && keys_.Sound({kGroups})) {
      keys_.Warning(kTopGroups, "keeps every group, and so limits nothing");
    }
    if (!KnowsExperts() || !keys_.Sound({kGroups})) return;
    const int size = FewestExperts(model_) / groups;
    if (keys_.Sound({kTopK, kTopGroups}) && kept * size < moe_.top_k()) {
      keys_.Error(kTopGroups,
                  absl::StrCat("leaves a token ", kept, " x ", size,
                               " experts, which is fewer than top_k (", moe_.top_k(), ")"));
    }
    if (keys_.NeedsDeriving(kGroupScore, {kTopK, kTopGroups})) {
      moe_.set_group_score_experts(std::max(moe_.top_k() / kept, 1));
    }
    if (moe_.group_score_experts() > size) {
      keys_.Error(kGroupScore, absl::StrCat(moe_.group_score_experts(),
                                            " exceeds the experts in a group (", size, ")"));
    }
  }

  void ResolveCapacity() {
    if (!keys_.Sound({kGate, kCapacity, kEvalCapacity})) return;
    const bool limited = moe_.gate() == v1::GATE_SWITCH || moe_.gate() == v1::GATE_GSHARD;
    if (limited) keys_.Default(kCapacity, "1.25");
    // The job's own factor also replaces the one that it inherits for evaluation.
    if (keys_.Given(kCapacity) && !keys_.Given(kEvalCapacity)) moe_.clear_eval_capacity_factor();
    if (moe_.has_capacity_factor() && !moe_.has_eval_capacity_factor()) {
      moe_.set_eval_capacity_factor(moe_.capacity_factor());
    }
    if (moe_.capacity_factor() > 0 || moe_.eval_capacity_factor() > 0) {
      return keys_.Default(kDropPolicy, limited ? "position" : "probability");
    }
    constexpr std::string_view kNoCapacity = "applies only with a capacity_factor above 0";
    keys_.Forbid(kDropPolicy, kNoCapacity);
    keys_.Forbid("moe.min_capacity", kNoCapacity);
  }

  // Its balance loss is the chance, under the noise, that an expert beats the best one left out.
  void CheckNoisyGate() {
    if (!keys_.Sound({kGate})) return;
    const auto refuse_if = [&](bool broken, std::string_view key, std::string_view needed) {
      if (broken) keys_.Error(key, absl::StrCat("must be ", needed, " with `gate: noisy`"));
    };
    refuse_if(moe_.score() == v1::SCORE_SIGMOID, "moe.score", "softmax");
    refuse_if(moe_.balance_scope() > v1::BALANCE_SCOPE_MICROBATCH, kScope, "microbatch");
    refuse_if(moe_.num_groups() > 1, kGroups, "1");
    if (keys_.Given(kBias)) {
      refuse_if(moe_.selection_bias(), kBias, "false");
    } else {
      refuse_if(moe_.selection_bias(), kBiasRate, "0");
    }
    refuse_if(KnowsExperts() && moe_.top_k() == FewestExperts(model_), kTopK,
              absl::StrCat("less than ", FewestInWords()));
  }

  ModelKeys& keys_;
  const v1::Model& model_;
  v1::Moe& moe_;
};

}  // namespace

void ResolveMoe(ModelKeys& keys) { MoeRules(keys).Run(); }

}  // namespace baton::spec
