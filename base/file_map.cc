#include "base/file_map.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace baton {

absl::StatusOr<FileMap> FileMap::Open(const std::string& path) {
  const auto failure = [&](std::string_view action) {
    const int error = errno;
    return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path));
  };
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return failure("open");
  const absl::Cleanup closer = [descriptor] { close(descriptor); };

  struct stat info = {};
  if (fstat(descriptor, &info) != 0) return failure("open");
  if (!S_ISREG(info.st_mode)) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is not a regular file"));
  }
  if (info.st_size == 0) return FileMap(std::string_view());
  const void* address = mmap(nullptr, info.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (address == MAP_FAILED) return failure("map");
  return FileMap(std::string_view(static_cast<const char*>(address), info.st_size));
}

FileMap::~FileMap() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace baton
