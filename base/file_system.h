#ifndef BATON_BASE_FILE_SYSTEM_H_
#define BATON_BASE_FILE_SYSTEM_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace baton {

// Thread-safe.
class ReadableFile {
 public:
  virtual ~ReadableFile() = default;

  // As it was on opening.
  virtual int64_t size() const = 0;
  // Reads exactly `count` bytes; DataLoss if the file ends first.
  virtual absl::Status Read(int64_t offset, int64_t count, void* destination) const = 0;
};

// Unbuffered, for one thread.
class WritableFile {
 public:
  virtual ~WritableFile() = default;

  virtual absl::Status Append(std::string_view bytes) = 0;
  // Makes the contents durable. The file's name is durable once its directory is synced.
  virtual absl::Status Sync() = 0;
};

// An advisory lock that ends with this object or its process.
class FileLock {
 public:
  virtual ~FileLock() = default;
};

enum class LockMode { kShared, kExclusive };

struct FileInfo {
  // These two describe a link's target.
  bool is_directory = false;
  int64_t size = 0;
  bool is_link = false;
};

// File access behind one interface, so that a test can fail a write or drop unsynced ones.
// Thread-safe. Every error names its path, and a missing path is NotFound.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  virtual absl::StatusOr<FileInfo> Stat(const std::string& path) = 0;
  // The names in a directory, sorted.
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& directory) = 0;
  // Regular files only.
  virtual absl::StatusOr<std::unique_ptr<ReadableFile>> Open(const std::string& path) = 0;

  // Neither of these replaces anything: a path that exists is AlreadyExists.
  virtual absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) = 0;
  virtual absl::Status CreateDirectory(const std::string& path) = 0;

  virtual absl::Status Rename(const std::string& from, const std::string& to) = 0;
  // Removes a file or an empty directory.
  virtual absl::Status Remove(const std::string& path) = 0;
  virtual absl::Status SyncDirectory(const std::string& path) = 0;

  // Never waits: returns null while a conflicting lock is held, by this process too. On a file
  // system without locks it warns once and always succeeds.
  virtual absl::StatusOr<std::unique_ptr<FileLock>> TryLock(const std::string& path,
                                                            LockMode mode) = 0;

  bool Exists(const std::string& path) { return Stat(path).ok(); }
  absl::StatusOr<std::string> ReadAll(const std::string& path);
  // Creates, writes and syncs a new file.
  absl::Status WriteAll(const std::string& path, std::string_view contents);
  // Durably creates whatever is missing of `path`.
  absl::Status CreateDirectories(const std::string& path);
};

FileSystem& LocalFileSystem();

std::string JoinPath(std::string_view directory, std::string_view name);

}  // namespace baton

#endif  // BATON_BASE_FILE_SYSTEM_H_
