#include "parameters/declaration.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace baton {
namespace {

std::vector<int> Between(int first, int last) {
  std::vector<int> blocks(last - first + 1);
  std::iota(blocks.begin(), blocks.end(), first);
  return blocks;
}

class Declarer {
 public:
  explicit Declarer(const v1::Model& model)
      : model_(model),
        blocks_(model),
        hidden_(model.hidden_size()),
        heads_(model.num_attention_heads()),
        head_dim_(model.head_dim()),
        matrices_(IsGated(model.activation()) ? 2 : 1) {}

  std::vector<ParameterDeclaration> DeclareAll() && {
    std::vector<int> users = {Blocks::kEmbedding};
    if (IsT5(model_)) users.push_back(blocks_.decoder_start());
    if (model_.tie_embeddings()) users.push_back(blocks_.head());
    Table("embedding", Role::kEmbedding, std::move(users));
    if (IsT5(model_)) {
      PositionBias("encoder", Role::kEncoderPositionBias, Blocks::kEmbedding,
                   blocks_.encoder_end());
      Layers(0, blocks_.encoder_layers());
      Declare("encoder.final_norm", Role::kEncoderFinalNorm, {hidden_}).blocks = {
          blocks_.encoder_end()};
      PositionBias("decoder", Role::kDecoderPositionBias, blocks_.decoder_start(), blocks_.head());
    }
    Layers(blocks_.encoder_layers(), blocks_.main_layers());
    Declare("final_norm", Role::kFinalNorm, {hidden_});
    if (!model_.tie_embeddings()) Table("output", Role::kOutput, {blocks_.head()});
    for (layer_ = blocks_.main_layers(); layer_ < blocks_.layers(); ++layer_) {
      Declare("mtp.embedding_norm", Role::kMtpEmbeddingNorm, {hidden_});
      Declare("mtp.hidden_norm", Role::kMtpHiddenNorm, {hidden_});
      Declare("mtp.projection", Role::kMtpProjection, {hidden_, 2 * hidden_});
      Layer();
      Declare("mtp.final_norm", Role::kMtpFinalNorm, {hidden_});
    }
    return std::move(parameters_);
  }

 private:
  ParameterDeclaration& Declare(std::string_view name, Role role, std::vector<int64_t> shape) {
    const bool is_vector = shape.size() == 1;
    return parameters_.emplace_back(ParameterDeclaration{
        .name = layer_ == kNoLayer ? std::string(name) : absl::StrCat("layers.", layer_, ".", name),
        .role = role,
        .layer = layer_,
        .shape = std::move(shape),
        .blocks = {layer_ == kNoLayer ? blocks_.head() : blocks_.OfLayer(layer_)},
        .always_fp32 = is_vector});
  }

  // Every multi-token prediction module uses both tables.
  void Table(std::string_view name, Role role, std::vector<int> users) {
    for (int block = blocks_.head() + 1; block < blocks_.count(); ++block) users.push_back(block);
    ParameterDeclaration& table = Declare(name, role, {model_.vocab_size(), hidden_});
    table.tensor_dimension = 0;
    table.blocks = std::move(users);
  }

  // The blocks at a stack's ends count as users, so that each of its stages holds a copy.
  void PositionBias(std::string_view stack, Role role, int first_block, int last_block) {
    ParameterDeclaration& table = Declare(absl::StrCat(stack, ".position_bias"), role,
                                          {model_.relative_positions().buckets(), heads_});
    table.tensor_dimension = 1;
    table.blocks = Between(first_block, last_block);
    table.always_fp32 = true;
  }

  void Layers(int first, int end) {
    for (layer_ = first; layer_ < end; ++layer_) Layer();
    layer_ = kNoLayer;
  }

  void Layer() {
    Declare("attention.norm", Role::kAttentionNorm, {hidden_});
    if (model_.has_latent_attention()) {
      LatentAttention();
    } else {
      Attention();
    }
    if (IsT5(model_) && !blocks_.InEncoder(layer_)) CrossAttention();
    if (const int experts = ExpertsOfLayer(model_, layer_); experts > 0) {
      Experts(experts);
    } else {
      Declare("mlp.norm", Role::kFeedForwardNorm, {hidden_});
      Mlp("mlp", Role::kDenseGateUp, Role::kDenseDown, model_.ffn_hidden_size());
    }
  }

  void Attention() {
    const int64_t kv_heads = model_.num_kv_heads();
    Declare("attention.qkv", Role::kQueryKeyValue,
            {kv_heads, heads_ / kv_heads + 2, head_dim_, hidden_})
        .tensor_dimension = 0;
    if (model_.qk_norm()) {
      Declare("attention.query_norm", Role::kQueryNorm, {head_dim_});
      Declare("attention.key_norm", Role::kKeyNorm, {head_dim_});
    }
    Declare("attention.output", Role::kAttentionOutput, {hidden_, heads_ * head_dim_})
        .tensor_dimension = 1;
  }

  void LatentAttention() {
    const v1::LatentAttention& latent = model_.latent_attention();
    const int64_t query_rank = latent.query_rank();
    const int64_t kv_rank = latent.kv_rank();
    if (query_rank > 0) {
      Declare("attention.query_down", Role::kLatentQueryDown, {query_rank, hidden_});
      Declare("attention.query_down_norm", Role::kLatentQueryNorm, {query_rank});
    }
    Declare("attention.query", Role::kLatentQuery,
            {heads_, head_dim_, query_rank > 0 ? query_rank : hidden_})
        .tensor_dimension = 0;
    Declare("attention.kv_down", Role::kLatentKeyValueDown, {kv_rank + latent.rope_dim(), hidden_});
    Declare("attention.kv_down_norm", Role::kLatentKeyValueNorm, {kv_rank});
    Declare("attention.kv", Role::kLatentKeyValue,
            {heads_, head_dim_ - latent.rope_dim() + latent.value_dim(), kv_rank})
        .tensor_dimension = 0;
    Declare("attention.output", Role::kAttentionOutput, {hidden_, heads_ * latent.value_dim()})
        .tensor_dimension = 1;
  }

  void CrossAttention() {
    Declare("cross_attention.norm", Role::kCrossNorm, {hidden_});
    Declare("cross_attention.query", Role::kCrossQuery, {heads_, head_dim_, hidden_})
        .tensor_dimension = 0;
    Declare("cross_attention.kv", Role::kCrossKeyValue, {heads_, 2, head_dim_, hidden_})
        .tensor_dimension = 0;
    Declare("cross_attention.output", Role::kCrossOutput, {hidden_, heads_ * head_dim_})
        .tensor_dimension = 1;
  }

  void Experts(int64_t experts) {
    const v1::Moe& moe = model_.moe();
    const int64_t width = moe.expert_hidden_size();
    Declare("moe.norm", Role::kFeedForwardNorm, {hidden_});
    Declare("moe.router", Role::kRouter, {experts, hidden_}).always_fp32 = true;
    if (moe.gate() == v1::GATE_NOISY) {
      Declare("moe.router_noise", Role::kRouterNoise, {experts, hidden_}).always_fp32 = true;
    }
    if (moe.selection_bias()) Declare("moe.selection_bias", Role::kSelectionBias, {experts});
    Declare("moe.gate_up", Role::kExpertGateUp, {experts, matrices_, width, hidden_})
        .expert_dimension = 0;
    Declare("moe.down", Role::kExpertDown, {experts, hidden_, width}).expert_dimension = 0;
    if (moe.num_shared_experts() > 0) {
      Mlp("moe.shared", Role::kSharedGateUp, Role::kSharedDown, moe.num_shared_experts() * width);
    }
    if (moe.residual()) {
      Mlp("mlp", Role::kDenseGateUp, Role::kDenseDown, model_.ffn_hidden_size());
      Declare("moe.mixer", Role::kResidualMixer, {2, hidden_}).always_fp32 = true;
    }
  }

  void Mlp(std::string_view name, Role gate_up, Role down, int64_t width) {
    Declare(absl::StrCat(name, ".gate_up"), gate_up, {matrices_, width, hidden_}).tensor_dimension =
        1;
    Declare(absl::StrCat(name, ".down"), down, {hidden_, width}).tensor_dimension = 1;
  }

  const v1::Model& model_;
  const Blocks blocks_;
  const int64_t hidden_;
  const int64_t heads_;
  const int64_t head_dim_;
  const int64_t matrices_;
  int layer_ = kNoLayer;
  std::vector<ParameterDeclaration> parameters_;
};

}  // namespace

int ExpertsOfLayer(const v1::Model& model, int layer) {
  const v1::Moe& moe = model.moe();
  const Blocks blocks(model);
  if (layer >= blocks.main_layers()) return moe.num_experts();
  if (layer < moe.experts_by_layer_size()) return moe.experts_by_layer(layer);
  const int place = blocks.InEncoder(layer) ? layer : layer - blocks.encoder_layers();
  const bool sparse =
      place >= moe.dense_layers() && (place + 1) % std::max(moe.layer_interval(), 1) == 0;
  return sparse ? moe.num_experts() : 0;
}

int64_t ParameterDeclaration::elements() const {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::vector<ParameterDeclaration> DeclareParameters(const v1::Model& model) {
  return Declarer(model).DeclareAll();
}

int64_t ParameterDeclaration::active_elements(const v1::Model& model) const {
  return expert_dimension == kNotSharded ? elements() : elements() / shape[0] * model.moe().top_k();
}

ParameterCount CountParameters(const v1::Model& model) {
  ParameterCount count;
  for (const ParameterDeclaration& parameter : DeclareParameters(model)) {
    count.total += parameter.elements();
    count.active += parameter.active_elements(model);
  }
  return count;
}

}  // namespace baton
