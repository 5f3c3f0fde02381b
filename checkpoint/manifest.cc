#include "checkpoint/manifest.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "checkpoint/directory.h"
#include "google/protobuf/json/json.h"

namespace baton::checkpoint {
namespace {

namespace json = google::protobuf::json;

constexpr std::string_view kChecksumKey = "\"manifest_crc32c\": ";

bool ChecksumMatches(std::string_view text) {
  const size_t key = text.rfind(kChecksumKey);
  if (key == std::string_view::npos) return false;
  const std::string_view rest = text.substr(key + kChecksumKey.size());
  uint32_t stored = 0;
  return absl::SimpleAtoi(rest.substr(0, rest.find('}')), &stored) &&
         stored == Crc32c(text.substr(0, key));
}

bool IsPlainName(std::string_view name) {
  return !name.empty() && name.find('/') == std::string_view::npos;
}

// Small enough that no count of its elements or bytes overflows.
bool IsSaneShape(absl::Span<const int64_t> shape) {
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 1));
  return elements < 0x1p56;
}

absl::Status CheckCover(const std::vector<const v1::TensorPiece*>& pieces) {
  const absl::Span<const int64_t> global_shape = pieces.front()->global_shape();
  std::vector<Box> boxes;
  for (const v1::TensorPiece* piece : pieces) {
    if (global_shape != piece->global_shape()) {
      return absl::InvalidArgumentError(absl::StrCat("its shape is given as both ",
                                                     ShapeToString(global_shape), " and ",
                                                     ShapeToString(piece->global_shape())));
    }
    boxes.push_back(BoxOf(*piece));
  }

  std::ranges::sort(boxes, {}, &Box::offsets);
  int64_t covered = 0;
  for (auto box = boxes.begin(); box != boxes.end(); ++box) {
    for (auto later = box + 1; later != boxes.end(); ++later) {
      if (!global_shape.empty() && later->offsets[0] >= box->offsets[0] + box->shape[0]) break;
      if (const std::optional<Box> shared = Intersect(*box, *later)) {
        return absl::InvalidArgumentError(absl::StrCat(shared->ToString(), " is stored twice"));
      }
    }
    covered += box->elements();
  }
  const int64_t elements = Box::Whole(global_shape).elements();
  if (covered == elements) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("only ", covered, " of its ", elements, " elements are stored"));
}

}  // namespace

std::string KindName(v1::TensorKind kind) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::TensorKind_Name(kind), "TENSOR_KIND_"));
}

Box BoxOf(const v1::TensorPiece& piece) {
  return {{piece.offsets().begin(), piece.offsets().end()},
          {piece.shape().begin(), piece.shape().end()}};
}

uint32_t Crc32c(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

absl::Status CheckPieces(const v1::CheckpointManifest& manifest) {
  std::map<std::string, std::vector<const v1::TensorPiece*>> tensors;
  for (const v1::ShardFile& shard : manifest.shards()) {
    if (!IsPlainName(shard.name()) || shard.header_size() < 0 ||
        shard.header_size() > shard.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("\"", shard.name(), "\" is not a valid shard"));
    }
    for (const v1::TensorPiece& piece : shard.pieces()) {
      const std::string tensor = absl::StrCat(KindName(piece.kind()), " of ", piece.name());
      const Box box = BoxOf(piece);
      if (!IsSaneShape(piece.global_shape()) || !box.FitsIn(piece.global_shape()) ||
          piece.file_offset() < shard.header_size() ||
          piece.file_offset() > shard.size() - box.elements() * int64_t{sizeof(float)}) {
        return absl::InvalidArgumentError(
            absl::StrCat(tensor, ": a piece lies outside the tensor or outside ", shard.name()));
      }
      tensors[tensor].push_back(&piece);
    }
  }
  for (const auto& [tensor, pieces] : tensors) {
    RETURN_IF_ERROR(WithContext(CheckCover(pieces), tensor));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> SerializeManifest(v1::CheckpointManifest manifest) {
  manifest.set_format_version(kFormatVersion);
  manifest.clear_manifest_crc32c();
  json::PrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  std::string text;
  RETURN_IF_ERROR(json::MessageToJsonString(manifest, &text, options));
  text.resize(text.rfind("\n}"));
  text += ",\n ";
  return absl::StrCat(text, kChecksumKey, Crc32c(text), "\n}\n");
}

absl::StatusOr<v1::CheckpointManifest> ReadManifest(const std::string& step_folder,
                                                    FileSystem& files) {
  const std::string path = JoinPath(step_folder, kManifestFile);
  ASSIGN_OR_RETURN(const std::string text, files.ReadAll(path));
  const auto damaged = [&](std::string_view why) {
    return absl::DataLossError(absl::StrCat(path, " is damaged: ", why));
  };

  v1::CheckpointManifest manifest;
  const absl::Status parsed = json::JsonStringToMessage(text, &manifest);
  int version = manifest.format_version();
  if (!parsed.ok()) {
    json::ParseOptions options;
    options.ignore_unknown_fields = true;
    v1::FormatVersion any_version;
    if (!json::JsonStringToMessage(text, &any_version, options).ok()) {
      return damaged("it is not valid JSON");
    }
    version = any_version.format_version();
  }
  if (version > kFormatVersion) {
    return absl::FailedPreconditionError(absl::StrCat(path, " has format version ", version,
                                                      ", and this Baton reads up to ",
                                                      kFormatVersion, "; use a newer Baton"));
  }
  if (version < 1) return damaged("it has no format_version");
  if (!ChecksumMatches(text)) return damaged("its checksum does not match");
  // Intact, so what the parser does not know is a later addition, such as a new job setting.
  if (!parsed.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        path,
        " holds a field that this Baton does not know; use a newer Baton: ", parsed.message()));
  }
  if (!IsPlainName(manifest.history().name())) return damaged("it names no history file");
  if (const absl::Status pieces = CheckPieces(manifest); !pieces.ok()) {
    return damaged(pieces.message());
  }
  return manifest;
}

}  // namespace baton::checkpoint
