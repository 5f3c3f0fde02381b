#include "preflight/shared_memory.h"

#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace baton::preflight {

std::optional<std::string> SharedMemoryWarning(const std::string& path, int64_t wanted_bytes) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(path, error);
  const auto wanted = static_cast<uintmax_t>(wanted_bytes);
  // A tmpfs without a limit reports no capacity.
  if (!error && (space.capacity == 0 || space.available >= wanted)) return std::nullopt;

  const std::string finding = error ? absl::StrCat(path, " cannot be used: ", error.message())
                                    : absl::StrCat(path, " has ", space.available >> 20,
                                                   " MiB free of ", space.capacity >> 20, " MiB");
  return absl::StrCat(
      finding, ". NCCL may fail between GPUs with less than ", wanted >> 20, " MiB there; ",
      !error && space.capacity >= wanted ? "remove the files that fill it, or " : "",
      "give Docker `--shm-size=1g`, or in Kubernetes mount an emptyDir with `medium: Memory` at ",
      path);
}

}  // namespace baton::preflight
