#ifndef BATON_CHECKPOINT_WEIGHT_SOURCE_H_
#define BATON_CHECKPOINT_WEIGHT_SOURCE_H_

#include "absl/status/status.h"
#include "checkpoint/box.h"
#include "parameters/declaration.h"

namespace baton::checkpoint {

// Where a model's weights come from. Thread-safe.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  // Writes the box.elements() values of `box`, which must lie within the parameter.
  virtual absl::Status Read(const ParameterDeclaration& parameter, const Box& box,
                            float* destination) const = 0;
};

// Reads the flat elements [begin, end) of `box` by calling `read(part, its destination)`.
template <typename Read>
absl::Status ReadFlatRange(const Box& box, int64_t begin, int64_t end, float* destination,
                           const Read& read) {
  for (const Box& part : SplitFlatRange(box, begin, end)) {
    if (absl::Status status = read(part, destination); !status.ok()) return status;
    destination += part.elements();
  }
  return absl::OkStatus();
}

inline absl::Status CheckBox(const ParameterDeclaration& parameter, const Box& box) {
  if (box.FitsIn(parameter.shape)) return absl::OkStatus();
  return absl::InternalError(box.ToString() + " is outside " + parameter.name + " " +
                             ShapeToString(parameter.shape));
}

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_WEIGHT_SOURCE_H_
