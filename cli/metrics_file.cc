#include "cli/metrics_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace baton::cli {
namespace {

std::string CannotWrite(std::string_view path) {
  return absl::StrCat("cannot write the metrics file ", path, ": ",
                      std::generic_category().message(errno));
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsFile>> MetricsFile::Open(const std::string& path) {
  // If this fails, so does the open, with the better message.
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (fd < 0) return absl::InvalidArgumentError(CannotWrite(path));
  return std::make_unique<MetricsFile>(path, fd);
}

MetricsFile::~MetricsFile() { close(fd_); }

absl::Status MetricsFile::Write(std::string_view lines) {
  if (struct stat info = {}; !std::exchange(written_, true) && fstat(fd_, &info) == 0 &&
                             S_ISREG(info.st_mode) && ftruncate(fd_, 0) != 0) {
    return absl::DataLossError(CannotWrite(path_));
  }
  while (!lines.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd_, lines.data(), lines.size()));
    if (count < 0) return absl::DataLossError(CannotWrite(path_));
    lines.remove_prefix(count);
  }
  return absl::OkStatus();
}

}  // namespace baton::cli
