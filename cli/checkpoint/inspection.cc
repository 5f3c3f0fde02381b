#include "cli/checkpoint/inspection.h"

#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "checkpoint/directory.h"
#include "checkpoint/pin.h"
#include "checkpoint/reader.h"

namespace baton::cli {
namespace {

bool IsDamage(const absl::Status& error) {
  return absl::IsDataLoss(error) || absl::IsNotFound(error);
}

int64_t StoredBytes(const v1::CheckpointManifest& manifest) {
  int64_t bytes = manifest.history().size();
  for (const v1::ShardFile& shard : manifest.shards()) bytes += shard.size();
  return bytes;
}

std::optional<absl::Time> ModificationTime(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return absl::TimeFromTimespec(info.st_mtim);
}

}  // namespace

std::optional<Inspection> Inspect(const StepFolder& folder, Depth depth) {
  const std::string manifest = JoinPath(folder.path, checkpoint::kManifestFile);
  Inspection inspection = {.folder = folder,
                           .pinned = checkpoint::IsPinned(folder.path),
                           .save_time = ModificationTime(manifest)};
  const auto reader = checkpoint::Reader::Open(folder.path);
  std::vector<absl::Status> errors;
  if (absl::IsNotFound(reader.status())) {
    // Its step is known only if the manifest was there a moment ago.
    if (folder.step) return std::nullopt;
    errors = {absl::NotFoundError(absl::StrCat(manifest, " is missing"))};
  } else if (!reader.ok()) {
    errors = {reader.status()};
  } else {
    inspection.bytes = StoredBytes((*reader)->manifest());
    errors = depth == Depth::kEveryByte
                 ? (*reader)->Verify()
                 : std::vector{(*reader)->CheckFiles(/*with_optimizer=*/true)};
    std::erase(errors, absl::OkStatus());
  }

  if (errors.empty()) return inspection;
  for (const absl::Status& error : errors) inspection.errors.emplace_back(error.message());
  if (reader.ok() && std::ranges::all_of(errors, absl::IsNotFound) &&
      (*reader)->CheckFiles(/*with_optimizer=*/false).ok()) {
    inspection.condition = Condition::kWeightsOnly;
  } else {
    inspection.condition =
        std::ranges::any_of(errors, IsDamage) ? Condition::kDamaged : Condition::kUnreadable;
  }
  return inspection;
}

}  // namespace baton::cli
