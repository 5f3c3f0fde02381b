#ifndef BATON_BASE_SCRATCH_FILE_H_
#define BATON_BASE_SCRATCH_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/owned_fd.h"

namespace baton {

// A file without a name, which goes with this object or its process. Thread-safe.
class ScratchFile {
 public:
  // An empty `folder` means TMPDIR, or /var/tmp.
  static absl::StatusOr<ScratchFile> Create(std::string folder);

  absl::Status Write(int64_t offset, std::string_view bytes) const;
  absl::StatusOr<std::string> Read(int64_t offset, int64_t count) const;

 private:
  explicit ScratchFile(OwnedFd file) : file_(std::move(file)) {}

  OwnedFd file_;
};

}  // namespace baton

#endif  // BATON_BASE_SCRATCH_FILE_H_
