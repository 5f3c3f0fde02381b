#ifndef BATON_PARAMETERS_DECLARATION_H_
#define BATON_PARAMETERS_DECLARATION_H_

#include <cstdint>
#include <string>
#include <vector>

#include "baton/v1/job.pb.h"

namespace baton {

// In an MLP's shape, `matrices` is 2 for a gated activation (gate, then up) and else 1.
enum class Role {
  kEmbedding,      // [vocab, hidden]
  kAttentionNorm,  // [hidden]
  // [kv_heads, queries_per_kv_head + 2, head_dim, hidden]: each KV head's queries, then its key and
  // its value, so that a cut along the first dimension keeps whole groups together.
  kQueryKeyValue,
  kQueryNorm,        // [head_dim]
  kKeyNorm,          // [head_dim]
  kAttentionOutput,  // [hidden, heads * (head_dim, or latent attention's value_dim)]

  // Latent attention has these in place of kQueryKeyValue.
  kLatentQueryDown,     // [query_rank, hidden]; absent if query_rank is 0, like the next
  kLatentQueryNorm,     // [query_rank]
  kLatentQuery,         // [heads, head_dim, query_rank or hidden]
  kLatentKeyValueDown,  // [kv_rank + rope_dim, hidden]
  kLatentKeyValueNorm,  // [kv_rank]
  kLatentKeyValue,      // [heads, head_dim - rope_dim + value_dim, kv_rank]

  kCrossNorm,      // [hidden]
  kCrossQuery,     // [heads, head_dim, hidden]
  kCrossKeyValue,  // [heads, 2, head_dim, hidden]
  kCrossOutput,    // [hidden, heads * head_dim]

  kFeedForwardNorm,  // [hidden], before the experts or the dense MLP
  kRouter,           // [experts, hidden]
  kRouterNoise,      // [experts, hidden], of the noisy gate
  kSelectionBias,    // [experts]
  kExpertGateUp,     // [experts, matrices, expert_hidden, hidden]
  kExpertDown,       // [experts, hidden, expert_hidden]
  kSharedGateUp,     // [matrices, shared experts * expert_hidden, hidden]
  kSharedDown,       // [hidden, shared experts * expert_hidden]
  kDenseGateUp,      // [matrices, ffn_hidden, hidden], in a dense layer and in PR-MoE
  kDenseDown,        // [hidden, ffn_hidden]
  kResidualMixer,    // [2, hidden]: the logit of the experts, then of the dense MLP

  kEncoderPositionBias,  // [buckets, heads]
  kDecoderPositionBias,  // [buckets, heads]
  kEncoderFinalNorm,     // [hidden]
  kFinalNorm,            // [hidden]
  kOutput,               // [vocab, hidden]; absent when embeddings are tied

  kMtpEmbeddingNorm,  // [hidden]
  kMtpHiddenNorm,     // [hidden]
  kMtpProjection,     // [hidden, 2 * hidden]: from the embedding, then from the hidden state
  kMtpFinalNorm,      // [hidden]
};

inline bool IsT5(const v1::Model& model) { return model.architecture() == v1::ARCHITECTURE_T5; }

inline bool IsGated(v1::Activation activation) {
  return activation != v1::ACTIVATION_RELU && activation != v1::ACTIVATION_GELU;
}

// The size of one head's value.
inline int ValueDim(const v1::Model& model) {
  return model.has_latent_attention() ? model.latent_attention().value_dim() : model.head_dim();
}

// A model is a sequence of blocks, the units that pipeline stages are made of.
//
//   gpt  the embedding, each layer, the head, and each multi-token prediction module
//   t5   the embedding, each encoder layer, the encoder's end, the decoder's start, each decoder
//        layer, and the head
//
// Layers are numbered in that order too, and a module holds one.
class Blocks {
 public:
  explicit Blocks(const v1::Model& model)
      : encoder_layers_(IsT5(model) ? model.num_layers() : 0),
        main_layers_(model.num_layers() + (IsT5(model) ? model.num_decoder_layers() : 0)),
        between_stacks_(IsT5(model) ? 2 : 0),
        modules_(model.mtp().depth()) {}

  static constexpr int kEmbedding = 0;
  int OfLayer(int layer) const {
    return 1 + layer + (InEncoder(layer) ? 0 : between_stacks_) + (layer < main_layers_ ? 0 : 1);
  }
  // The inverse of OfLayer.
  int LayerOf(int block) const {
    return block - 1 - (block > encoder_layers_ ? between_stacks_ : 0) - (block > head() ? 1 : 0);
  }
  // These two are for t5 only.
  int encoder_end() const { return encoder_layers_ + 1; }
  int decoder_start() const { return encoder_layers_ + 2; }
  int head() const { return main_layers_ + between_stacks_ + 1; }
  int count() const { return head() + modules_ + 1; }

  int encoder_layers() const { return encoder_layers_; }
  bool InEncoder(int layer) const { return layer < encoder_layers_; }
  // Without those of the modules, and with them.
  int main_layers() const { return main_layers_; }
  int layers() const { return main_layers_ + modules_; }

 private:
  int encoder_layers_;
  int main_layers_;
  int between_stacks_;
  int modules_;
};

// The routed experts of a layer of a resolved model, or 0 if it is dense. The layer of a
// multi-token prediction module has moe.num_experts.
int ExpertsOfLayer(const v1::Model& model, int layer);

inline constexpr int kNoLayer = -1;
inline constexpr int kNotSharded = -1;

// All that is known of a parameter without a layout. Initialisation, gradient reduction, the clip
// norm, optimizer sharding, checkpoints and the Hugging Face mapping derive from it.
struct ParameterDeclaration {
  // Stored in checkpoints, so a name never changes.
  std::string name;
  Role role;
  int layer = kNoLayer;
  // Row-major. The last dimension of a weight is the one that a product sums over.
  std::vector<int64_t> shape;
  // The dimension that the expert axis of the mesh cuts into equal parts.
  int expert_dimension = kNotSharded;
  // The dimension that the tensor axis cuts. Only a vocabulary's parts may be unequal.
  int tensor_dimension = kNotSharded;
  // The blocks that use it, ascending. Each of their stages holds a copy.
  std::vector<int> blocks = {};
  // Used in fp32 whatever the job's dtype.
  bool always_fp32 = false;

  int64_t elements() const;
  // Those that one token passes through.
  int64_t active_elements(const v1::Model& model) const;
  // Gains start at one and take no weight decay.
  bool is_gain() const { return shape.size() == 1 && is_trained(); }
  // A selection bias starts at zero and has no gradient: the experts' load moves it.
  bool is_trained() const { return role != Role::kSelectionBias; }
};

// The parameters of a resolved model, in the order of the forward pass.
std::vector<ParameterDeclaration> DeclareParameters(const v1::Model& model);

struct ParameterCount {
  int64_t total = 0;
  // Those that one token passes through.
  int64_t active = 0;
};

ParameterCount CountParameters(const v1::Model& model);

}  // namespace baton

#endif  // BATON_PARAMETERS_DECLARATION_H_
