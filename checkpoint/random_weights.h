#ifndef BATON_CHECKPOINT_RANDOM_WEIGHTS_H_
#define BATON_CHECKPOINT_RANDOM_WEIGHTS_H_

#include <cstdint>

#include "checkpoint/weight_source.h"

namespace baton::checkpoint {

// Ones for gains, and normal(0, init_std) for the rest. Each element is a function of the seed, the
// parameter's name and its global index alone, with the same bits on every CPU.
class RandomWeights final : public WeightSource {
 public:
  RandomWeights(int64_t seed, double init_std)
      : seed_(seed), init_std_(static_cast<float>(init_std)) {}

  absl::Status Read(const ParameterDeclaration& parameter, const Box& box,
                    float* destination) const override;

 private:
  int64_t seed_;
  float init_std_;
};

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_RANDOM_WEIGHTS_H_
