#include "base/file_system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/activity.h"
#include "base/owned_fd.h"
#include "base/status_macros.h"

namespace baton {
namespace {

// No one call has so much to do that slow storage would look like a hang.
constexpr int64_t kLargestTransfer = 16 << 20;
constexpr int64_t kMostUnsyncedBytes = 256 << 20;

absl::Status Failure(std::string_view action, std::string_view path, int error = errno) {
  const std::string message = absl::StrCat("cannot ", action, " ", path);
  // Abseil would call it Aborted, but NFS gives it for a passing fault.
  if (error == ESTALE) return absl::UnavailableError(absl::StrCat(message, ": stale file handle"));
  if (error != ENOTDIR) return absl::ErrnoToStatus(error, message);
  return absl::NotFoundError(absl::StrCat(message, ": a file stands where a folder should be"));
}

// O_NONBLOCK keeps a named pipe from hanging the call, and means nothing to a regular file.
OwnedFd OpenPath(const std::string& path, int flags) {
  return OwnedFd(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666));
}

class PosixReadableFile final : public ReadableFile {
 public:
  PosixReadableFile(std::string path, OwnedFd descriptor, int64_t size)
      : path_(std::move(path)), descriptor_(std::move(descriptor)), size_(size) {}

  int64_t size() const override { return size_; }

  absl::Status Read(int64_t offset, int64_t count, void* destination) const override {
    for (int64_t done = 0; done < count;) {
      const ssize_t read = pread(descriptor_.get(), static_cast<char*>(destination) + done,
                                 std::min(count - done, kLargestTransfer), offset + done);
      if (read < 0 && errno == EINTR) continue;
      if (read < 0) return Failure("read", path_);
      if (read == 0) {
        return absl::DataLossError(
            absl::StrCat(path_, " is cut short: it ends before byte ", offset + count));
      }
      done += read;
      Activity::Current().Tick();
    }
    return absl::OkStatus();
  }

 private:
  const std::string path_;
  const OwnedFd descriptor_;
  const int64_t size_;
};

class PosixWritableFile final : public WritableFile {
 public:
  PosixWritableFile(std::string path, OwnedFd descriptor)
      : path_(std::move(path)), descriptor_(std::move(descriptor)) {}

  absl::Status Append(std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t written =
          write(descriptor_.get(), bytes.data(), std::min(std::ssize(bytes), kLargestTransfer));
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) return Failure("write", path_);
      bytes.remove_prefix(written);
      Activity::Current().Tick();
      unsynced_ += written;
      if (unsynced_ >= kMostUnsyncedBytes) RETURN_IF_ERROR(Sync());
    }
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    if (fdatasync(descriptor_.get()) != 0) return Failure("sync", path_);
    Activity::Current().Tick();
    unsynced_ = 0;
    return absl::OkStatus();
  }

 private:
  const std::string path_;
  const OwnedFd descriptor_;
  int64_t unsynced_ = 0;
};

class PosixLock final : public FileLock {
 public:
  explicit PosixLock(OwnedFd descriptor) : descriptor_(std::move(descriptor)) {}

 private:
  const OwnedFd descriptor_;
};

class PosixFileSystem final : public FileSystem {
 public:
  absl::StatusOr<FileInfo> Stat(const std::string& path) override {
    Activity::Current().Tick();
    struct stat info = {};
    if (lstat(path.c_str(), &info) != 0) return Failure("find", path);
    const bool is_link = S_ISLNK(info.st_mode);
    if (is_link && stat(path.c_str(), &info) != 0) return Failure("follow the link", path);
    return FileInfo{
        .is_directory = S_ISDIR(info.st_mode), .size = info.st_size, .is_link = is_link};
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& directory) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) return Failure("list", directory, error.value());
    std::ranges::sort(names);
    return names;
  }

  absl::StatusOr<std::unique_ptr<ReadableFile>> Open(const std::string& path) override {
    Activity::Current().Tick();
    OwnedFd descriptor = OpenPath(path, O_RDONLY);
    struct stat info = {};
    if (!descriptor.is_open() || fstat(descriptor.get(), &info) != 0) return Failure("open", path);
    if (!S_ISREG(info.st_mode)) {
      return absl::InvalidArgumentError(absl::StrCat(path, " is not a regular file"));
    }
    return std::make_unique<PosixReadableFile>(path, std::move(descriptor), info.st_size);
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) override {
    OwnedFd descriptor = OpenPath(path, O_WRONLY | O_CREAT | O_EXCL);
    if (!descriptor.is_open()) return Failure("create", path);
    return std::make_unique<PosixWritableFile>(path, std::move(descriptor));
  }

  absl::Status CreateDirectory(const std::string& path) override {
    return mkdir(path.c_str(), 0777) == 0 ? absl::OkStatus() : Failure("create", path);
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    return std::rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus() : Failure("rename", from);
  }

  absl::Status Remove(const std::string& path) override {
    Activity::Current().Tick();
    return std::remove(path.c_str()) == 0 ? absl::OkStatus() : Failure("remove", path);
  }

  absl::Status SyncDirectory(const std::string& path) override {
    const OwnedFd descriptor = OpenPath(path, O_RDONLY | O_DIRECTORY);
    if (!descriptor.is_open()) return Failure("open", path);
    // Some network file systems have nothing to sync here, and say so with EINVAL.
    if (fsync(descriptor.get()) != 0 && errno != EINVAL) return Failure("sync", path);
    Activity::Current().Tick();
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<FileLock>> TryLock(const std::string& path,
                                                    LockMode mode) override {
    // NFS gives an exclusive lock only to a writer.
    const bool exclusive = mode == LockMode::kExclusive;
    OwnedFd descriptor = OpenPath(path, exclusive ? O_RDWR : O_RDONLY);
    if (!descriptor.is_open()) return Failure("open", path);
    if (flock(descriptor.get(), (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0) {
      if (errno == EWOULDBLOCK) return nullptr;
      if (errno != ENOSYS && errno != ENOLCK && errno != EOPNOTSUPP) return Failure("lock", path);
      LOG_FIRST_N(WARNING, 1) << "the file system of " << path
                              << " has no locks, so nothing keeps two jobs out of one folder";
    }
    return std::make_unique<PosixLock>(std::move(descriptor));
  }
};

}  // namespace

absl::StatusOr<std::string> FileSystem::ReadAll(const std::string& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ReadableFile> file, Open(path));
  std::string contents(file->size(), '\0');
  RETURN_IF_ERROR(file->Read(0, file->size(), contents.data()));
  return contents;
}

absl::Status FileSystem::WriteAll(const std::string& path, std::string_view contents) {
  ASSIGN_OR_RETURN(const std::unique_ptr<WritableFile> file, Create(path));
  RETURN_IF_ERROR(file->Append(contents));
  return file->Sync();
}

absl::Status FileSystem::CreateDirectories(const std::string& path) {
  std::filesystem::path parent = path.starts_with('/') ? "/" : ".";
  for (const std::filesystem::path& name : std::filesystem::path(path).relative_path()) {
    const std::filesystem::path child = parent / name;
    if (!Exists(child)) {
      absl::Status created = CreateDirectory(child);
      if (!created.ok() && !absl::IsAlreadyExists(created)) return created;
      RETURN_IF_ERROR(SyncDirectory(parent));
    }
    ASSIGN_OR_RETURN(const FileInfo info, Stat(child));
    if (!info.is_directory) {
      return absl::InvalidArgumentError(absl::StrCat(child.string(), " is a file, not a folder"));
    }
    parent = child;
  }
  return absl::OkStatus();
}

FileSystem& LocalFileSystem() {
  static auto* const files = new PosixFileSystem;
  return *files;
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  return absl::StrCat(directory, directory.empty() || directory.ends_with('/') ? "" : "/", name);
}

}  // namespace baton
