#include "cli/metrics_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "metrics/step_json.h"

namespace baton::cli {
namespace {

std::string CannotWrite(std::string_view path) {
  return absl::StrCat("cannot write the metrics file ", path, ": ",
                      std::generic_category().message(errno));
}

// A line's first member is its step. 0 for a line that something else wrote.
int64_t StepOf(std::string_view line) {
  int64_t step = 0;
  if (absl::ConsumePrefix(&line, R"({"step":)")) {
    std::from_chars(line.data(), line.data() + line.size(), step);
  }
  return step;
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsFile>> MetricsFile::Open(const std::string& path) {
  // If this fails, so does the open, with the better message.
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  OwnedFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file.is_open()) return absl::InvalidArgumentError(CannotWrite(path));
  return std::make_unique<MetricsFile>(path, std::move(file));
}

absl::Status MetricsFile::Append(const google::protobuf::RepeatedPtrField<v1::StepMetrics>& steps) {
  if (last_step_ == 0) RETURN_IF_ERROR(Truncate(0));
  std::string lines;
  for (const v1::StepMetrics& step : steps) {
    absl::StrAppend(&lines, metrics::StepToJson(step), "\n");
    last_step_ = step.step();
  }
  for (std::string_view left = lines; !left.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file_.get(), left.data(), left.size()));
    if (count < 0) return absl::DataLossError(CannotWrite(path_));
    left.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status MetricsFile::DropAfter(int64_t step) {
  if (last_step_ <= step || StoredBytes() == 0) return absl::OkStatus();
  // The path may name another file by now.
  std::ifstream written(absl::StrCat("/proc/self/fd/", file_.get()));
  int64_t size = 0;
  for (std::string line; std::getline(written, line); size += std::ssize(line) + 1) {
    if (StepOf(line) > step) return Truncate(size);
  }
  if (written.eof()) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("cannot remove the steps after ", step, " from the metrics file ", path_));
}

int64_t MetricsFile::StoredBytes() const {
  struct stat info = {};
  return fstat(file_.get(), &info) == 0 && S_ISREG(info.st_mode) ? info.st_size : 0;
}

absl::Status MetricsFile::Truncate(int64_t size) {
  if (StoredBytes() <= size || ftruncate(file_.get(), size) == 0) return absl::OkStatus();
  return absl::DataLossError(CannotWrite(path_));
}

}  // namespace baton::cli
