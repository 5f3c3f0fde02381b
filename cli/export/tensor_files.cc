#include "cli/export/tensor_files.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "base/status_macros.h"
#include "checkpoint/safetensors.h"
#include "cli/json.h"

namespace baton::cli {
namespace {

constexpr int64_t kChunkElements = int64_t{1} << 24;

// These two round to the nearest, and a tie to even.
uint16_t ToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}
uint16_t ToFp16(float value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); }

template <typename Number>
std::string_view Bytes(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

class ShardWriter {
 public:
  ShardWriter(const TensorPlan& plan, const checkpoint::WeightSource& weights,
              absl::FunctionRef<absl::Status(int64_t)> go_on)
      : plan_(plan), weights_(weights), go_on_(go_on) {}

  absl::Status Write(const PlannedShard& shard, WritableFile& file) {
    std::vector<checkpoint::StoredTensor> header;
    header.reserve(shard.tensors.size());
    for (const PlannedTensor& tensor : shard.tensors) header.push_back(tensor.stored);
    RETURN_IF_ERROR(
        file.Append(checkpoint::LayOutSafetensors(absl::MakeSpan(header), {{"format", "pt"}})));
    for (const PlannedTensor& tensor : shard.tensors) {
      for (int64_t first = 0; first < tensor.elements(); first += kChunkElements) {
        values_.resize(std::min(kChunkElements, tensor.elements() - first));
        RETURN_IF_ERROR(Read(tensor, first));
        ASSIGN_OR_RETURN(const std::string_view bytes, Narrow(tensor.stored));
        RETURN_IF_ERROR(file.Append(bytes));
        RETURN_IF_ERROR(go_on_(written_ += std::ssize(bytes)));
      }
    }
    return file.Sync();
  }

 private:
  absl::Status Read(const PlannedTensor& tensor, int64_t first) {
    if (const auto* part = std::get_if<PlannedTensor::Part>(&tensor.values)) {
      return checkpoint::ReadFlatRange(
          part->place, first, first + std::ssize(values_), values_.data(),
          [&](const checkpoint::Box& box, float* place) {
            return weights_.Read(plan_.parameters[part->parameter], box, place);
          });
    }
    if (const auto* kept = std::get_if<checkpoint::LocatedTensor>(&tensor.values)) {
      ASSIGN_OR_RETURN(const auto file, LocalFileSystem().Open(kept->path));
      return checkpoint::ReadAsFloat(*file, kept->tensor, first, std::ssize(values_),
                                     values_.data());
    }
    std::ranges::fill(values_, 0.0F);
    return absl::OkStatus();
  }

  absl::StatusOr<std::string_view> Narrow(const checkpoint::StoredTensor& tensor) {
    if (tensor.dtype == "F32") return Bytes(values_);
    halves_.resize(values_.size());
    if (tensor.dtype == "BF16") {
      std::ranges::transform(values_, halves_.begin(), ToBf16);
      return Bytes(halves_);
    }
    constexpr float kOverflow = 65520;
    if (std::ranges::any_of(values_, [](float value) { return std::abs(value) >= kOverflow; })) {
      return absl::InvalidArgumentError(
          absl::StrCat(tensor.name, " has values beyond the range of fp16; use --dtype bf16"));
    }
    std::ranges::transform(values_, halves_.begin(), ToFp16);
    return Bytes(halves_);
  }

  const TensorPlan& plan_;
  const checkpoint::WeightSource& weights_;
  const absl::FunctionRef<absl::Status(int64_t)> go_on_;
  std::vector<float> values_;
  std::vector<uint16_t> halves_;
  int64_t written_ = 0;
};

std::string IndexText(const TensorPlan& plan) {
  std::map<std::string_view, std::string_view> files;
  int64_t bytes = 0;
  for (const PlannedShard& shard : plan.shards) {
    if (shard.name == checkpoint::kModulesFile) continue;
    for (const PlannedTensor& tensor : shard.tensors) {
      files[tensor.stored.name] = shard.name;
      bytes += tensor.bytes();
    }
  }
  const auto append = [](std::string* out, const auto& entry) {
    absl::StrAppend(out, "    ", Json(entry.first).text(), ": ", Json(entry.second).text());
  };
  return absl::StrCat("{\n  \"metadata\": {\"total_size\": ", bytes, "},\n  \"weight_map\": {\n",
                      absl::StrJoin(files, ",\n", append), "\n  }\n}\n");
}

}  // namespace

absl::Status AddTensorFiles(const TensorPlan& plan, const checkpoint::WeightSource& weights,
                            StagedFolder& folder, absl::FunctionRef<absl::Status(int64_t)> go_on) {
  ShardWriter writer(plan, weights, go_on);
  for (const PlannedShard& shard : plan.shards) {
    ASSIGN_OR_RETURN(const std::unique_ptr<WritableFile> file, folder.Create(shard.name));
    RETURN_IF_ERROR(writer.Write(shard, *file));
  }
  if (plan.shards.front().name == checkpoint::kSingleFile) return absl::OkStatus();
  return folder.Write(checkpoint::kIndexFile, IndexText(plan));
}

}  // namespace baton::cli
