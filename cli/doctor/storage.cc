#include "cli/doctor/storage.h"

#include <unistd.h>

#include <filesystem>
#include <future>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "cli/output.h"

namespace baton::cli {
namespace {

namespace fs = std::filesystem;

std::string NearestExisting(fs::path path) {
  std::error_code error;
  while (path.has_relative_path() && !fs::exists(fs::symlink_status(path, error))) {
    path = path.parent_path();
  }
  return path;
}

int64_t BytesBelow(const std::string& folder) {
  int64_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() != ".safetensors") continue;
    std::error_code gone;
    if (const uintmax_t size = entry->file_size(gone); !gone) bytes += static_cast<int64_t>(size);
  }
  return bytes;
}

// Returns whether a lock keeps another out.
absl::StatusOr<bool> RehearseSave(const std::string& folder, FileSystem& files) {
  // Containers that share a folder often share a process id too.
  const std::string scratch =
      JoinPath(folder, absl::StrCat(".baton-doctor-", getpid(), "-", absl::GetCurrentTimeNanos()));
  RETURN_IF_ERROR(files.CreateDirectory(scratch));
  const absl::Cleanup remove = [&] {
    std::error_code ignored;
    fs::remove_all(scratch, ignored);
  };
  std::string contents(4 << 20, '\0');
  for (size_t i = 0; i < contents.size(); ++i) contents[i] = static_cast<char>(i % 251);
  const std::string draft = JoinPath(scratch, "draft");
  const std::string saved = JoinPath(scratch, "saved");
  RETURN_IF_ERROR(files.WriteAll(draft, contents));
  RETURN_IF_ERROR(files.Rename(draft, saved));
  RETURN_IF_ERROR(files.SyncDirectory(scratch));
  ASSIGN_OR_RETURN(const std::string read, files.ReadAll(saved));
  if (read != contents)
    return absl::DataLossError("a file read back differs from what was written");
  ASSIGN_OR_RETURN(const auto first, files.TryLock(saved, LockMode::kExclusive));
  ASSIGN_OR_RETURN(const auto second, files.TryLock(saved, LockMode::kExclusive));
  return first != nullptr && second == nullptr;
}

Finding Examine(const Storage& storage, FileSystem& files) {
  const std::string existing = NearestExisting(storage.folder);
  const absl::StatusOr<bool> locks = RehearseSave(existing, files);
  if (!locks.ok()) {
    return {"storage", storage.folder, Health::kFailed, std::string(locks.status().message()),
            absl::IsResourceExhausted(locks.status())
                ? "free some space or raise the quota, or choose another folder"
                : "choose a folder in which this user can create, sync and rename files"};
  }
  std::error_code error;
  const fs::space_info space = fs::space(existing, error);
  // Some network file systems do not tell.
  Finding finding =
      error || space.capacity == 0
          ? Finding{"storage", storage.folder, Health::kWarning, "its free space is unknown",
                    "ask its provider whether the checkpoints fit"}
          : JudgeFreeSpace(storage, static_cast<int64_t>(space.available),
                           storage.checkpoint_bytes > 0 ? BytesBelow(storage.folder) : 0);
  if (*locks) {
    absl::StrAppend(&finding.detail, "; writing, syncing, renaming and locking work");
    return finding;
  }
  finding.health = std::max(finding.health, Health::kWarning);
  absl::StrAppend(&finding.detail,
                  "; it has no locks, so nothing keeps two jobs out of one folder");
  absl::StrAppend(&finding.remedy, finding.remedy.empty() ? "" : "; ",
                  "mount it with locks (`flock` on Lustre), or never let two jobs name one folder");
  return finding;
}

}  // namespace

Finding JudgeFreeSpace(const Storage& storage, int64_t free_bytes, int64_t held_bytes) {
  Finding finding{"storage", storage.folder, Health::kOk, FormatBytes(free_bytes) + " free"};
  constexpr char kMakeRoom[] = "free some space, or choose another folder";
  if (storage.checkpoint_bytes == 0) {
    if (free_bytes >= int64_t{1} << 30) return finding;
    finding.health = Health::kWarning;
    finding.remedy = absl::StrCat(kMakeRoom, ": a checkpoint takes 12 bytes a parameter");
    return finding;
  }
  absl::StrAppend(&finding.detail, ", and a checkpoint takes ",
                  FormatBytes(storage.checkpoint_bytes));
  // The oldest goes only once the newest is whole.
  const int64_t at_once = storage.keep + 1;
  if (free_bytes < storage.checkpoint_bytes) {
    finding.health = Health::kFailed;
    finding.remedy = kMakeRoom;
  } else if ((free_bytes + held_bytes) / storage.checkpoint_bytes < at_once) {
    finding.health = Health::kWarning;
    absl::StrAppend(&finding.detail, ", of which the job holds ", at_once, " during a save");
    finding.remedy = absl::StrCat("keep fewer with checkpoint.keep, ", kMakeRoom);
  }
  return finding;
}

Finding CheckStorage(const Storage& storage, absl::Duration timeout, FileSystem& files) {
  // A call to a network file system whose server is gone never returns.
  std::packaged_task<Finding()> task([storage, &files] { return Examine(storage, files); });
  std::future<Finding> finding = task.get_future();
  std::thread thread(std::move(task));
  if (finding.wait_for(absl::ToChronoNanoseconds(timeout)) == std::future_status::ready) {
    thread.join();
    return finding.get();
  }
  thread.detach();
  return {"storage", storage.folder, Health::kFailed,
          absl::StrCat("it gave no answer within ", FormatTimeSpan(timeout)),
          "check its mount and its server, and then remove any .baton-doctor-* folder there"};
}

}  // namespace baton::cli
