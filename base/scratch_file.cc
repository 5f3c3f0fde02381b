#include "base/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace baton {

absl::StatusOr<ScratchFile> ScratchFile::Create(std::string folder) {
  // Not /tmp, which is often in memory.
  const char* variable = std::getenv("TMPDIR");
  if (folder.empty()) folder = variable == nullptr || *variable == '\0' ? "/var/tmp" : variable;
  std::string path = folder + "/baton-scratch-XXXXXX";
  OwnedFd file(mkostemp(path.data(), O_CLOEXEC));
  if (!file.is_open()) return absl::ErrnoToStatus(errno, "cannot create a file in " + folder);
  unlink(path.c_str());
  return ScratchFile(std::move(file));
}

absl::Status ScratchFile::Write(int64_t offset, std::string_view bytes) const {
  const ssize_t written =
      TEMP_FAILURE_RETRY(pwrite(file_.get(), bytes.data(), bytes.size(), offset));
  if (written == std::ssize(bytes)) return absl::OkStatus();
  return absl::ErrnoToStatus(written < 0 ? errno : ENOSPC, "cannot write a temporary file");
}

absl::StatusOr<std::string> ScratchFile::Read(int64_t offset, int64_t count) const {
  std::string bytes(count, '\0');
  const ssize_t read = TEMP_FAILURE_RETRY(pread(file_.get(), bytes.data(), count, offset));
  if (read == count) return bytes;
  return absl::ErrnoToStatus(read < 0 ? errno : EIO, "cannot read a temporary file");
}

}  // namespace baton
