#ifndef BATON_BASE_FILE_FAULTS_H_
#define BATON_BASE_FILE_FAULTS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file_system.h"

namespace baton::testing {

// The local file system, with failures on demand and a record of what is not yet durable. Unlike a
// real one, it is for one thread.
class FaultyFileSystem final : public FileSystem {
 public:
  // After `changes` more writes, syncs, creations, renames or removals, all further ones fail.
  void DieAfter(int changes) { changes_left_ = changes; }
  bool died() const { return died_; }
  // While set, every Append fails.
  void set_disk_full(bool full) { disk_full_ = full; }

  // What a power cut may do: cut each file to its synced size,
  void DropUnsyncedData();
  // and undo each creation and rename whose directory has not been synced since.
  void DropUnsyncedNames();

  int64_t bytes_read() const { return bytes_read_; }

  absl::StatusOr<FileInfo> Stat(const std::string& path) override { return real_.Stat(path); }
  absl::StatusOr<std::vector<std::string>> List(const std::string& directory) override {
    return real_.List(directory);
  }
  absl::StatusOr<std::unique_ptr<FileLock>> TryLock(const std::string& path,
                                                    LockMode mode) override {
    return real_.TryLock(path, mode);
  }
  absl::StatusOr<std::unique_ptr<ReadableFile>> Open(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) override;
  absl::Status CreateDirectory(const std::string& path) override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Remove(const std::string& path) override;
  absl::Status SyncDirectory(const std::string& path) override;

 private:
  class CountedFile;
  class TrackedFile;

  struct NewName {
    std::string path;
    // Empty for a creation.
    std::string renamed_from;
  };

  absl::Status BeginChange(const std::string& path);

  FileSystem& real_ = LocalFileSystem();
  std::optional<int> changes_left_;
  bool died_ = false;
  bool disk_full_ = false;
  int64_t bytes_read_ = 0;
  std::map<std::string, int64_t> synced_sizes_;
  std::vector<NewName> unsynced_names_;
};

}  // namespace baton::testing

#endif  // BATON_BASE_FILE_FAULTS_H_
