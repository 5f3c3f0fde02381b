#ifndef BATON_CHECKPOINT_HUGGING_FACE_NAMES_H_
#define BATON_CHECKPOINT_HUGGING_FACE_NAMES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/box.h"
#include "checkpoint/hugging_face_folder.h"
#include "parameters/declaration.h"

namespace baton::checkpoint {

inline constexpr char kHuggingFaceOutput[] = "lm_head.weight";

// How a Hugging Face folder names its feed-forward tensors. The model decides all other names.
struct HuggingFaceNaming {
  // Switch Transformers has only one way, and ignores this.
  enum class Experts {
    kNumbered,  // experts.N.w1, w3 and w2, as Mixtral is published
    kNamed,     // experts.N.gate_proj, up_proj and down_proj, as Qwen3-MoE and DeepSeek-V3 are
    kFused,     // experts.gate_up_proj and down_proj, as transformers 5 holds them in memory
  };

  // "mlp"; or Mixtral's "block_sparse_moe", or T5's "DenseReluDense".
  std::string block;
  Experts experts;
};

HuggingFaceNaming DetectNaming(const TensorsByName& tensors);

// A Hugging Face tensor, whose elements in row-major order are those of `place` in a parameter.
struct HuggingFaceTensor {
  std::string name;
  std::vector<int64_t> shape;
  Box place;
};

// The tensors that make up `parameter`. They cover it exactly once, so this maps both ways. A
// parameter that no family has keeps Baton's name.
std::vector<HuggingFaceTensor> HuggingFaceTensors(const ParameterDeclaration& parameter,
                                                  const v1::Model& model,
                                                  const HuggingFaceNaming& naming);

// A further name of a tensor that several modules share. A folder may store it under any of them.
struct HuggingFaceCopy {
  std::string name;
  std::string original;
  // For the copy that a multi-token prediction module holds.
  int layer = kNoLayer;
};
std::vector<HuggingFaceCopy> HuggingFaceCopies(const v1::Model& model);

// A tensor that older folders store, but that transformers neither reads nor reports.
bool IsLeftOver(std::string_view name);

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_HUGGING_FACE_NAMES_H_
