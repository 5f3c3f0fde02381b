#include "checkpoint/manifest.h"

#include <algorithm>
#include <climits>
#include <memory>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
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

// Looks at the end first, so that a file that has grown to any size is refused unread.
absl::StatusOr<std::string> ReadIfClosed(const std::string& path, FileSystem& files) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ReadableFile> file, files.Open(path));
  std::string text(std::min<int64_t>(file->size(), 4096), '\0');
  RETURN_IF_ERROR(file->Read(file->size() - std::ssize(text), std::ssize(text), text.data()));
  if (!absl::StripTrailingAsciiWhitespace(text).ends_with('}') || file->size() > INT_MAX) {
    return absl::DataLossError(absl::StrCat(path, " is damaged: it is not valid JSON"));
  }
  text.resize(file->size());
  RETURN_IF_ERROR(file->Read(0, file->size(), text.data()));
  return text;
}

}  // namespace

std::string KindName(v1::TensorKind kind) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::TensorKind_Name(kind), "TENSOR_KIND_"));
}

Box BoxOf(const v1::TensorPiece& piece) {
  return {{piece.offsets().begin(), piece.offsets().end()},
          {piece.shape().begin(), piece.shape().end()}};
}

std::string PieceKey(const v1::TensorPiece& piece) {
  return absl::StrCat(piece.name(), "/", KindName(piece.kind()), "@",
                      absl::StrJoin(piece.offsets(), ","));
}

uint32_t Crc32c(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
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
  ASSIGN_OR_RETURN(const std::string text, ReadIfClosed(path, files));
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
    // A later format may have another checksum, so this is never taken for damage and passed over.
    return absl::FailedPreconditionError(absl::StrCat(
        path, " has format version ", version, ", and this Baton reads up to ", kFormatVersion,
        "; use a newer Baton",
        ChecksumMatches(text) ? "" : ". If none wrote it, it is damaged: move its folder away"));
  }
  if (version < 1) return damaged("it has no format_version");
  if (!ChecksumMatches(text)) return damaged("its checksum does not match");
  // Intact, so what the parser does not know is a later addition, such as a new job setting.
  if (!parsed.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        path,
        " holds a field that this Baton does not know; use a newer Baton: ", parsed.message()));
  }
  if (const absl::Status sound = CheckManifest(manifest); !sound.ok()) {
    return damaged(sound.message());
  }
  return manifest;
}

}  // namespace baton::checkpoint
