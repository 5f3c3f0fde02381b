#ifndef BATON_BASE_FILE_MAP_H_
#define BATON_BASE_FILE_MAP_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace baton {

// A read-only memory map of a whole file. It holds no descriptor, so thousands may be open.
class FileMap {
 public:
  static absl::StatusOr<FileMap> Open(const std::string& path);

  FileMap(FileMap&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  FileMap& operator=(FileMap&&) = delete;
  ~FileMap();

  // Stays valid when this object moves.
  std::string_view bytes() const { return bytes_; }

 private:
  explicit FileMap(std::string_view bytes) : bytes_(bytes) {}

  std::string_view bytes_;
};

}  // namespace baton

#endif  // BATON_BASE_FILE_MAP_H_
