#include "checkpoint/pin.h"

#include <memory>

#include "base/status_macros.h"
#include "checkpoint/directory.h"

namespace baton::checkpoint {

absl::Status Pin(const std::string& step_folder, FileSystem& files) {
  ASSIGN_OR_RETURN(const std::unique_ptr<FileLock> lock, HoldCheckpoint(step_folder, files));
  const absl::Status written = files.WriteAll(JoinPath(step_folder, kPinFile), "");
  if (!absl::IsAlreadyExists(written)) RETURN_IF_ERROR(written);
  return files.SyncDirectory(step_folder);
}

absl::Status Unpin(const std::string& step_folder, FileSystem& files) {
  const absl::Status removed = files.Remove(JoinPath(step_folder, kPinFile));
  if (!absl::IsNotFound(removed)) RETURN_IF_ERROR(removed);
  return files.SyncDirectory(step_folder);
}

bool IsPinned(const std::string& step_folder, FileSystem& files) {
  return !absl::IsNotFound(files.Stat(JoinPath(step_folder, kPinFile)).status());
}

}  // namespace baton::checkpoint
