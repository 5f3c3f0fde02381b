#ifndef BATON_CHECKPOINT_WEIGHT_SOURCE_H_
#define BATON_CHECKPOINT_WEIGHT_SOURCE_H_

#include "absl/status/status.h"
#include "checkpoint/box.h"
#include "spec/parameters.h"

namespace baton::checkpoint {

// Where a model's weights come from. Thread-safe.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  // Writes the box.elements() values of `box`, which must lie within the parameter.
  virtual absl::Status Read(const spec::ParameterDeclaration& parameter, const Box& box,
                            float* destination) const = 0;
};

inline absl::Status CheckBox(const spec::ParameterDeclaration& parameter, const Box& box) {
  if (box.FitsIn(parameter.shape)) return absl::OkStatus();
  return absl::InternalError(box.ToString() + " is outside " + parameter.name + " " +
                             ShapeToString(parameter.shape));
}

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_WEIGHT_SOURCE_H_
