#ifndef BATON_CLI_METRICS_FILE_H_
#define BATON_CLI_METRICS_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/owned_fd.h"
#include "baton/v1/metrics.pb.h"

namespace baton::cli {

// The target of --metrics-file, which may be a pipe. What it held stays until the first write, so a
// job that never starts destroys nothing. For one thread.
class MetricsFile {
 public:
  // Creates the file and its folder if need be. Fails with InvalidArgument.
  static absl::StatusOr<std::unique_ptr<MetricsFile>> Open(const std::string& path);

  MetricsFile(std::string path, OwnedFd file) : path_(std::move(path)), file_(std::move(file)) {}

  // Unbuffered.
  absl::Status Append(const google::protobuf::RepeatedPtrField<v1::StepMetrics>& steps);
  // For a job that went back to a checkpoint, and ended before it had caught up. A pipe cannot take
  // anything back.
  absl::Status DropAfter(int64_t step);

 private:
  // 0 for a pipe.
  int64_t StoredBytes() const;
  absl::Status Truncate(int64_t size);

  const std::string path_;
  const OwnedFd file_;
  // 0 until the first write.
  int64_t last_step_ = 0;
};

}  // namespace baton::cli

#endif  // BATON_CLI_METRICS_FILE_H_
