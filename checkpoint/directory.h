#ifndef BATON_CHECKPOINT_DIRECTORY_H_
#define BATON_CHECKPOINT_DIRECTORY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file_system.h"

namespace baton::checkpoint {

// The names in a checkpoint directory: DIRECTORY/attempt-NNNN/step-NNNNNNNN/FILE.

inline constexpr std::string_view kManifestFile = "manifest.json";
inline constexpr std::string_view kHistoryFile = "metrics.binpb";
inline constexpr std::string_view kOwnerFile = "owner.json";
inline constexpr std::string_view kPinFile = "pinned";
inline constexpr std::string_view kAbandonedFile = "abandoned";
// Ends the name of a file that is still to be renamed into place.
inline constexpr std::string_view kPartialSuffix = ".partial";

std::string ModelFile(int rank);
std::string OptimizerFile(int rank);
// Whether a file of this name is part of a checkpoint, and is removed with it.
bool IsCheckpointFile(std::string_view name);

std::string AttemptPath(std::string_view directory, int attempt);

struct CheckpointId {
  std::string directory;
  int attempt = 0;
  int64_t step = 0;

  // The step folder.
  std::string Path() const;

  bool operator==(const CheckpointId&) const = default;
};

// All lists are in ascending order, and empty for a directory that does not exist.
absl::StatusOr<std::vector<int>> ListAttempts(const std::string& directory, FileSystem& files);

struct Saves {
  std::vector<CheckpointId> whole;
  // Those of `whole` that hold a kAbandonedFile.
  std::vector<CheckpointId> marked_abandoned;
  // Step folders without a manifest.
  std::vector<CheckpointId> partial;
};
absl::StatusOr<Saves> ListSaves(const std::string& directory, FileSystem& files);

// The latest checkpoint and those that led up to it, newest first. It leaves out steps that a later
// attempt went back on.
std::vector<CheckpointId> Lineage(const Saves& saves);

// Keeps a checkpoint from being pruned. NotFound if it is gone or going.
absl::StatusOr<std::unique_ptr<FileLock>> HoldCheckpoint(const std::string& step_folder,
                                                         FileSystem& files);

// The step folder with the highest (attempt, step) that has a manifest, if there is one.
absl::StatusOr<std::optional<std::string>> FindLatest(const std::string& directory,
                                                      FileSystem& files = LocalFileSystem());

// The step folder that a user means by `path`: itself, or the latest in a checkpoint directory.
// NotFound if it is neither.
absl::StatusOr<std::string> FindCheckpoint(const std::string& path,
                                           FileSystem& files = LocalFileSystem());

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_DIRECTORY_H_
