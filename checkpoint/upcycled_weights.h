#ifndef BATON_CHECKPOINT_UPCYCLED_WEIGHTS_H_
#define BATON_CHECKPOINT_UPCYCLED_WEIGHTS_H_

#include <map>
#include <memory>
#include <utility>

#include "baton/v1/job.pb.h"
#include "checkpoint/random_weights.h"
#include "checkpoint/weight_source.h"

namespace baton::checkpoint {

// The model that a resolved `upcycled` one is made from, without multi-token prediction modules.
v1::Model DenseModelOf(v1::Model upcycled);

// Gives every expert its layer's dense MLP. What the dense model lacks comes from `fresh`, except
// that shared experts start with an output of zero. So while a token's routing weights sum to one,
// the model computes what the dense one did.
class UpcycledWeights final : public WeightSource {
 public:
  UpcycledWeights(const v1::Model& dense_model, std::unique_ptr<WeightSource> dense,
                  RandomWeights fresh);

  absl::Status Read(const ParameterDeclaration& parameter, const Box& box,
                    float* destination) const override;

 private:
  // By layer and role.
  std::map<std::pair<int, Role>, ParameterDeclaration> dense_parameters_;
  const std::unique_ptr<WeightSource> dense_;
  const RandomWeights fresh_;
};

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_UPCYCLED_WEIGHTS_H_
