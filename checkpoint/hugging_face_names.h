#ifndef BATON_CHECKPOINT_HUGGING_FACE_NAMES_H_
#define BATON_CHECKPOINT_HUGGING_FACE_NAMES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "checkpoint/box.h"
#include "spec/parameters.h"

namespace baton::checkpoint {

// How a Hugging Face folder names its MoE tensors; the other names are the same in every family.
struct HuggingFaceNaming {
  enum class Experts {
    kNumbered,  // experts.N.w1, w3 and w2, as Mixtral is published
    kNamed,     // experts.N.gate_proj, up_proj and down_proj, as Qwen3-MoE is
    kFused,     // experts.gate_up_proj and down_proj, as transformers 5 holds both in memory
  };

  // "block_sparse_moe" or "mlp".
  std::string block;
  Experts experts;
};

// A Hugging Face tensor, whose elements in row-major order are those of `place` in a parameter.
struct HuggingFaceTensor {
  std::string name;
  std::vector<int64_t> shape;
  Box place;
};

// The tensors that make up `parameter`. They cover it exactly once, so this maps both ways.
std::vector<HuggingFaceTensor> HuggingFaceTensors(const spec::ParameterDeclaration& parameter,
                                                  const HuggingFaceNaming& naming);

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_HUGGING_FACE_NAMES_H_
