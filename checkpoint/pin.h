#ifndef BATON_CHECKPOINT_PIN_H_
#define BATON_CHECKPOINT_PIN_H_

#include <string>

#include "absl/status/status.h"
#include "base/file_system.h"

namespace baton::checkpoint {

// A pinned checkpoint is never pruned. These may be repeated, and are safe beside a live job.

// NotFound if the folder holds no checkpoint, or is being pruned.
absl::Status Pin(const std::string& step_folder, FileSystem& files = LocalFileSystem());
absl::Status Unpin(const std::string& step_folder, FileSystem& files = LocalFileSystem());
// Also true if that cannot be found out.
bool IsPinned(const std::string& step_folder, FileSystem& files = LocalFileSystem());

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_PIN_H_
