#include "cli/metrics_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "metrics/step_json.h"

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

absl::Status MetricsFile::Append(const google::protobuf::RepeatedPtrField<v1::StepMetrics>& steps) {
  if (line_starts_.empty()) RETURN_IF_ERROR(Truncate(0));
  std::string lines;
  for (const v1::StepMetrics& step : steps) {
    line_starts_.emplace_back(step.step(), size_ + std::ssize(lines));
    absl::StrAppend(&lines, metrics::StepToJson(step), "\n");
  }
  size_ += std::ssize(lines);
  for (std::string_view left = lines; !left.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd_, left.data(), left.size()));
    if (count < 0) return absl::DataLossError(CannotWrite(path_));
    left.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status MetricsFile::DropAfter(int64_t step) {
  const auto first_void =
      std::ranges::upper_bound(line_starts_, step, {}, &std::pair<int64_t, int64_t>::first);
  if (first_void == line_starts_.end()) return absl::OkStatus();
  size_ = first_void->second;
  line_starts_.erase(first_void, line_starts_.end());
  return Truncate(size_);
}

absl::Status MetricsFile::Truncate(int64_t size) {
  struct stat info = {};
  if (fstat(fd_, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > size &&
      ftruncate(fd_, size) != 0) {
    return absl::DataLossError(CannotWrite(path_));
  }
  return absl::OkStatus();
}

}  // namespace baton::cli
