#ifndef BATON_CONTROLLER_ACCESS_PATHS_H_
#define BATON_CONTROLLER_ACCESS_PATHS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace baton::v1 {
class JobSpec;
}  // namespace baton::v1

namespace baton::controller {

// The folders that jobs may name. It reads links and lists folders, as this machine sees them, but
// opens no file. Thread-safe.
class AllowedPaths {
 public:
  // Allows any path.
  AllowedPaths() = default;

  // The folders need not exist here, since only the workers have to see them.
  static absl::StatusOr<AllowedPaths> Create(const std::vector<std::string>& folders);

  // PermissionDenied, naming each path that lies elsewhere or leads there.
  absl::Status Check(const v1::JobSpec& job) const;

 private:
  // Absolute.
  std::vector<std::string> folders_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_ACCESS_PATHS_H_
