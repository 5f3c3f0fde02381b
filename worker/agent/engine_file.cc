#include "worker/agent/engine_file.h"

#include <fcntl.h>

#include <cerrno>
#include <tuple>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/version.h"

namespace baton::agent {
namespace {

absl::StatusOr<std::string> ReadBuild(int file, const std::string& path) {
  absl::crc32c_t checksum{0};
  std::vector<char> block(256 << 10);
  for (off_t offset = 0;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(file, block.data(), block.size(), offset));
    if (count < 0) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
    if (count == 0) break;
    checksum = absl::ExtendCrc32c(checksum, {block.data(), static_cast<size_t>(count)});
    offset += count;
  }
  return absl::StrCat(kVersion, "+", absl::Hex(static_cast<uint32_t>(checksum), absl::kZeroPad8));
}

auto Stamp(const struct stat& file) {
  return std::tuple(file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
}

}  // namespace

absl::StatusOr<EngineFile> EngineFile::Open(const std::string& path) {
  EngineFile engine;
  engine.path_ = path;
  engine.file_ = OwnedFd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (engine.file_.get() < 0 || fstat(engine.file_.get(), &engine.opened_) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
  }
  ASSIGN_OR_RETURN(engine.build_, ReadBuild(engine.file_.get(), path));
  return engine;
}

absl::StatusOr<pid_t> EngineFile::Run(Command command) const {
  RETURN_IF_ERROR(CheckContents());
  command.arguments.insert(command.arguments.begin(), path_);
  // By its path if possible, which gives the process its name.
  if (IsAtPath()) {
    const absl::StatusOr<pid_t> child = Spawn(command);
    if (IsAtPath()) return child;
    if (child.ok()) Reap(*child);
  }
  LOG_FIRST_N(WARNING, 1) << path_ << " was replaced or removed; ranks run build " << build_
                          << " until this worker is restarted";
  command.program = absl::StrCat("/proc/", getpid(), "/fd/", file_.get());
  return Spawn(command);
}

absl::Status EngineFile::CheckContents() const {
  struct stat now = {};
  if (fstat(file_.get(), &now) == 0 && Stamp(now) == Stamp(opened_)) return absl::OkStatus();
  const absl::StatusOr<std::string> build = ReadBuild(file_.get(), path_);
  if (build.ok() && *build == build_) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      path_, " was overwritten, and is no longer build ", build_, "; restart the worker"));
}

bool EngineFile::IsAtPath() const {
  struct stat now = {};
  return stat(path_.c_str(), &now) == 0 && now.st_dev == opened_.st_dev &&
         now.st_ino == opened_.st_ino;
}

}  // namespace baton::agent
