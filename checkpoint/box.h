#ifndef BATON_CHECKPOINT_BOX_H_
#define BATON_CHECKPOINT_BOX_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

namespace baton::checkpoint {

// A rectangular part of a tensor, in the tensor's global coordinates. In memory it is row-major.
struct Box {
  std::vector<int64_t> offsets;
  std::vector<int64_t> shape;

  static Box Whole(absl::Span<const int64_t> shape);

  int64_t elements() const;
  // False too for a box with negative numbers or the wrong number of dimensions.
  bool FitsIn(absl::Span<const int64_t> global_shape) const;
  // Such as "[0:4, 8:16]".
  std::string ToString() const;

  bool operator==(const Box&) const = default;
};

// Such as "[4, 8]".
std::string ShapeToString(absl::Span<const int64_t> shape);

// Empty if the boxes share no element.
std::optional<Box> Intersect(const Box& a, const Box& b);

// Visits the elements that `a` and `b` share, in order, as the longest runs that are contiguous in
// both. The indices are flat positions within each box.
void ForEachSharedRun(
    const Box& a, const Box& b,
    absl::FunctionRef<void(int64_t index_in_a, int64_t index_in_b, int64_t count)> visit);

// Copies the elements that the two boxes share.
void CopyShared(const Box& from, const float* source, const Box& to, float* destination);

// The boxes, at most two a dimension, that make up the flat elements [begin, end) of `box`. Each is
// contiguous in `box` and starts where the one before it ends.
std::vector<Box> SplitFlatRange(const Box& box, int64_t begin, int64_t end);

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_BOX_H_
