#ifndef BATON_SPEC_PARAMETERS_H_
#define BATON_SPEC_PARAMETERS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "baton/v1/job.pb.h"

namespace baton::spec {

enum class Role {
  kEmbedding,      // [vocab, hidden]
  kAttentionNorm,  // [hidden]
  // [kv_heads, queries_per_kv_head + 2, head_dim, hidden]: each KV head's queries, then its key and
  // its value, so that a cut along the first dimension keeps whole groups together.
  kQueryKeyValue,
  kQueryNorm,         // [head_dim]
  kKeyNorm,           // [head_dim]
  kAttentionOutput,   // [hidden, heads * head_dim]
  kMoeNorm,           // [hidden]
  kRouter,            // [experts, hidden]
  kExpertGateUp,      // [experts, 2, expert_hidden, hidden]: gate, then up
  kExpertDown,        // [experts, hidden, expert_hidden]
  kFinalNorm,         // [hidden]
  kOutput,            // [vocab, hidden]; absent when embeddings are tied
  kMtpEmbeddingNorm,  // [hidden]
  kMtpHiddenNorm,     // [hidden]
  kMtpProjection,     // [hidden, 2 * hidden]: from the embedding, then from the hidden state
  kMtpFinalNorm,      // [hidden]
};

// A model is a sequence of blocks, the units that pipeline stages are made of: the embedding, each
// layer, the head, and each multi-token prediction module. Module d holds layer num_layers + d.
class Blocks {
 public:
  explicit Blocks(const v1::Model& model)
      : layers_(model.num_layers()), modules_(model.mtp().depth()) {}

  static constexpr int kEmbedding = 0;
  int OfLayer(int layer) const { return layer < layers_ ? layer + 1 : layer + 2; }
  int head() const { return layers_ + 1; }
  int count() const { return layers_ + modules_ + 2; }
  // Those of the modules included.
  int layers() const { return layers_ + modules_; }

 private:
  int layers_;
  int modules_;
};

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
  // Gains start at one and take no weight decay.
  bool is_gain() const { return shape.size() == 1; }
};

// The parameters of a resolved model, in the order of the forward pass.
std::vector<ParameterDeclaration> DeclareParameters(const v1::Model& model);

struct ParameterCount {
  int64_t total = 0;
  // Those that one token passes through.
  int64_t active = 0;
};

ParameterCount CountParameters(const v1::Model& model);

}  // namespace baton::spec

#endif  // BATON_SPEC_PARAMETERS_H_
