#ifndef BATON_CLI_METRICS_FILE_H_
#define BATON_CLI_METRICS_FILE_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace baton::cli {

// The target of --metrics-file, which may be a pipe. What it held stays until the first write, so a
// job that never starts destroys nothing. For one thread.
class MetricsFile {
 public:
  // Creates the file and its folder if need be. Fails with InvalidArgument.
  static absl::StatusOr<std::unique_ptr<MetricsFile>> Open(const std::string& path);

  MetricsFile(std::string path, int fd) : path_(std::move(path)), fd_(fd) {}
  MetricsFile(const MetricsFile&) = delete;
  MetricsFile& operator=(const MetricsFile&) = delete;
  ~MetricsFile();

  // Unbuffered.
  absl::Status Write(std::string_view lines);

 private:
  const std::string path_;
  const int fd_;
  bool written_ = false;
};

}  // namespace baton::cli

#endif  // BATON_CLI_METRICS_FILE_H_
