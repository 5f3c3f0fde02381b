// A checksum shows only that a manifest is as it was written. These checks make it safe to use.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "checkpoint/manifest.h"
#include "checkpoint/safetensors.h"

namespace baton::checkpoint {
namespace {

constexpr int kMostDimensions = 6;
// Above the most steps times the largest batch, with room to add to it.
constexpr int64_t kMostSamples = int64_t{1} << 62;

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

bool InRange(int64_t value, int64_t low, int64_t high) { return low <= value && value <= high; }

bool IsPlainName(std::string_view name) {
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

// Small enough that no count of its elements or bytes overflows.
bool IsSaneShape(absl::Span<const int64_t> shape) {
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 1));
  return shape.size() <= kMostDimensions && elements < 0x1p56;
}

std::string TensorName(const v1::TensorPiece& piece) {
  return absl::StrCat(KindName(piece.kind()), " of ", piece.name());
}

// The flat index of the first element that the boxes do not cover exactly once.
//
// A box is a sum, with alternating signs, of the regions that stretch from its corners to the far
// ends of the tensor. So the cover is exact if all corners cancel but the origin, and no box need
// be compared with another.
std::optional<int64_t> FirstMiscount(const std::vector<Box>& boxes,
                                     absl::Span<const int64_t> global_shape) {
  std::vector<std::pair<int64_t, int>> corners = {{0, -1}};
  for (const Box& box : boxes) {
    const size_t first = corners.size();
    corners.emplace_back(0, 1);
    for (size_t d = 0; d < global_shape.size(); ++d) {
      for (size_t i = first, end = corners.size(); i < end; ++i) {
        const int64_t near = corners[i].first * global_shape[d] + box.offsets[d];
        corners[i].first = near;
        if (box.offsets[d] + box.shape[d] < global_shape[d]) {
          corners.emplace_back(near + box.shape[d], -corners[i].second);
        }
      }
    }
  }
  std::ranges::sort(corners);
  int64_t sum = 0;
  for (size_t i = 0; i < corners.size(); ++i) {
    sum += corners[i].second;
    const bool last_here = i + 1 == corners.size() || corners[i + 1].first != corners[i].first;
    if (last_here && sum != 0) return corners[i].first;
  }
  return std::nullopt;
}

absl::Status CheckCover(const std::vector<const v1::TensorPiece*>& pieces) {
  const absl::Span<const int64_t> global_shape = pieces.front()->global_shape();
  std::vector<Box> boxes;
  int64_t covered = 0;
  for (const v1::TensorPiece* piece : pieces) {
    if (global_shape != piece->global_shape()) {
      return Invalid("its shape is given as both ", ShapeToString(global_shape), " and ",
                     ShapeToString(piece->global_shape()));
    }
    covered += boxes.emplace_back(BoxOf(*piece)).elements();
  }
  const std::optional<int64_t> miscount = FirstMiscount(boxes, global_shape);
  if (!miscount) return absl::OkStatus();

  const Box whole = Box::Whole(global_shape);
  if (covered < whole.elements()) {
    return Invalid("only ", covered, " of its ", whole.elements(), " elements are stored");
  }
  const Box element = SplitFlatRange(whole, *miscount, *miscount + 1).front();
  std::erase_if(boxes, [&](const Box& box) { return !Intersect(box, element); });
  if (boxes.empty()) return Invalid(element.ToString(), " is not stored");
  return Invalid(Intersect(boxes[0], boxes[1])->ToString(), " is stored twice");
}

// With no byte outside the header and the pieces, the checksums cover the whole file.
absl::Status CheckShard(const v1::ShardFile& shard) {
  if (!IsPlainName(shard.name()) || !InRange(shard.header_size(), 0, kMaxHeaderBytes)) {
    return Invalid("\"", shard.name(), "\" is not a valid shard");
  }
  int64_t end = shard.header_size();
  for (const v1::TensorPiece& piece : shard.pieces()) {
    if (piece.kind() == v1::TENSOR_KIND_UNSPECIFIED || !v1::TensorKind_IsValid(piece.kind())) {
      return Invalid("a piece of ", piece.name(), " has no valid kind");
    }
    const Box box = BoxOf(piece);
    if (!IsSaneShape(piece.global_shape()) || !box.FitsIn(piece.global_shape())) {
      return Invalid(TensorName(piece), ": a piece lies outside the tensor");
    }
    if (!InRange(box.elements(), 1, kMaxPieceElements)) {
      return Invalid(TensorName(piece), ": a piece has ", box.elements(), " elements");
    }
    if (piece.file_offset() != end) {
      return Invalid(TensorName(piece), ": a piece does not follow the one before it in ",
                     shard.name());
    }
    end += box.elements() * int64_t{sizeof(float)};
  }
  if (end == shard.size()) return absl::OkStatus();
  return Invalid("the pieces of ", shard.name(), " end at byte ", end, " of ", shard.size());
}

absl::Status CheckCounters(const v1::CheckpointManifest& manifest) {
  const int64_t step = manifest.step();
  if (manifest.attempt() >= 0 && InRange(step, 0, kMostSamples) &&
      InRange(manifest.optimizer_steps(), 0, step) && InRange(manifest.schedule_start(), 0, step) &&
      InRange(manifest.samples_consumed(), 0, kMostSamples)) {
    return absl::OkStatus();
  }
  return Invalid("its counts of steps and samples are impossible");
}

absl::Status CheckStream(const v1::CheckpointManifest& manifest) {
  const auto& sources = manifest.job().data().sources();
  const v1::StreamChanges& stream = manifest.stream();
  if ((!sources.empty() && manifest.data().sources_size() != sources.size()) ||
      (!stream.sources().empty() && stream.sources_size() != sources.size())) {
    return Invalid("its lists of data sources differ in length");
  }
  const auto is_weighted = [](const v1::DataSource& source) {
    return std::isnormal(source.weight()) && source.weight() > 0;
  };
  if (!std::ranges::all_of(sources, is_weighted)) return Invalid("a source has no valid weight");

  bool possible = InRange(stream.blend_start(), 0, manifest.samples_consumed());
  for (const v1::SourceStart& source : stream.sources()) {
    possible &= InRange(source.samples(), 0, stream.blend_start()) &&
                InRange(source.shuffle_key(), 0, 1 << 30);
  }
  int64_t position = 0;
  for (const v1::SampleRange& range : stream.skipped()) {
    possible &= position <= range.begin() && InRange(range.end(), range.begin(), kMostSamples);
    position = range.end();
  }
  return possible ? absl::OkStatus() : Invalid("its positions in the data are impossible");
}

}  // namespace

absl::Status CheckPieces(const v1::CheckpointManifest& manifest) {
  std::map<std::string, std::vector<const v1::TensorPiece*>> tensors;
  for (const v1::ShardFile& shard : manifest.shards()) {
    RETURN_IF_ERROR(CheckShard(shard));
    for (const v1::TensorPiece& piece : shard.pieces())
      tensors[TensorName(piece)].push_back(&piece);
  }
  for (const auto& [tensor, pieces] : tensors) {
    RETURN_IF_ERROR(WithContext(CheckCover(pieces), tensor));
  }
  return absl::OkStatus();
}

absl::Status CheckManifest(const v1::CheckpointManifest& manifest) {
  // Protocol Buffers parses no more.
  constexpr int64_t kLargestHistory = (int64_t{1} << 31) - 1;
  if (!IsPlainName(manifest.history().name()) ||
      !InRange(manifest.history().size(), 0, kLargestHistory)) {
    return Invalid("it names no valid history file");
  }
  std::set<std::string_view> names = {manifest.history().name()};
  for (const v1::ShardFile& shard : manifest.shards()) {
    if (!names.insert(shard.name()).second) return Invalid("it names ", shard.name(), " twice");
  }
  RETURN_IF_ERROR(CheckCounters(manifest));
  RETURN_IF_ERROR(CheckStream(manifest));
  return CheckPieces(manifest);
}

}  // namespace baton::checkpoint
