#include "checkpoint/box.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace baton::checkpoint {
namespace {

// The flat position in `box` of the element at global coordinates `point`.
int64_t FlatIndex(const Box& box, absl::Span<const int64_t> point) {
  int64_t index = 0;
  for (size_t d = 0; d < point.size(); ++d)
    index = index * box.shape[d] + point[d] - box.offsets[d];
  return index;
}

}  // namespace

Box Box::Whole(absl::Span<const int64_t> shape) {
  return {std::vector<int64_t>(shape.size(), 0), {shape.begin(), shape.end()}};
}

int64_t Box::elements() const {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

bool Box::FitsIn(absl::Span<const int64_t> global_shape) const {
  if (offsets.size() != global_shape.size() || shape.size() != global_shape.size()) return false;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (offsets[d] < 0 || offsets[d] > global_shape[d]) return false;
    if (shape[d] < 0 || shape[d] > global_shape[d] - offsets[d]) return false;
  }
  return true;
}

std::string Box::ToString() const {
  std::vector<std::string> ranges;
  for (size_t d = 0; d < std::min(offsets.size(), shape.size()); ++d) {
    ranges.push_back(absl::StrCat(offsets[d], ":", offsets[d] + shape[d]));
  }
  return absl::StrCat("[", absl::StrJoin(ranges, ", "), "]");
}

std::string ShapeToString(absl::Span<const int64_t> shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

std::optional<Box> Intersect(const Box& a, const Box& b) {
  CHECK_EQ(a.shape.size(), b.shape.size());
  Box shared;
  for (size_t d = 0; d < a.shape.size(); ++d) {
    const int64_t begin = std::max(a.offsets[d], b.offsets[d]);
    const int64_t end = std::min(a.offsets[d] + a.shape[d], b.offsets[d] + b.shape[d]);
    if (begin >= end) return std::nullopt;
    shared.offsets.push_back(begin);
    shared.shape.push_back(end - begin);
  }
  return shared;
}

void ForEachSharedRun(
    const Box& a, const Box& b,
    absl::FunctionRef<void(int64_t index_in_a, int64_t index_in_b, int64_t count)> visit) {
  const std::optional<Box> shared = Intersect(a, b);
  if (!shared) return;

  // A run spans the trailing dimensions that are whole in both boxes, and one more.
  size_t outer = shared->shape.size();
  int64_t run = 1;
  while (outer > 0) {
    const int64_t size = shared->shape[--outer];
    run *= size;
    if (size != a.shape[outer] || size != b.shape[outer]) break;
  }

  std::vector<int64_t> point = shared->offsets;
  for (int64_t runs = shared->elements() / run; runs > 0; --runs) {
    visit(FlatIndex(a, point), FlatIndex(b, point), run);
    for (size_t d = outer; d-- > 0;) {
      if (++point[d] < shared->offsets[d] + shared->shape[d]) break;
      point[d] = shared->offsets[d];
    }
  }
}

void CopyShared(const Box& from, const float* source, const Box& to, float* destination) {
  ForEachSharedRun(from, to, [&](int64_t from_index, int64_t to_index, int64_t count) {
    std::copy_n(source + from_index, count, destination + to_index);
  });
}

std::vector<Box> SplitFlatRange(const Box& box, int64_t begin, int64_t end) {
  CHECK(0 <= begin && begin <= end && end <= box.elements())
      << begin << ":" << end << " is outside " << box.ToString();
  std::vector<Box> parts;
  while (begin < end) {
    // The largest part that starts at `begin`: whole trailing dimensions while they fit, then as
    // much of one more as fits.
    Box part = box;
    int64_t stride = 1;
    bool growing = true;
    for (size_t d = box.shape.size(); d-- > 0;) {
      const int64_t index = begin / stride % box.shape[d];
      part.offsets[d] += index;
      part.shape[d] = growing ? std::min(box.shape[d] - index, (end - begin) / stride) : 1;
      growing = growing && part.shape[d] == box.shape[d];
      stride *= box.shape[d];
    }
    begin += part.elements();
    parts.push_back(std::move(part));
  }
  return parts;
}

}  // namespace baton::checkpoint
