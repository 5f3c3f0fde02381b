#ifndef BATON_PREFLIGHT_SHARED_MEMORY_H_
#define BATON_PREFLIGHT_SHARED_MEMORY_H_

#include <cstdint>
#include <optional>
#include <string>

namespace baton::preflight {

// NCCL's ranks on one machine meet in shared memory. A container has 64 MiB of it by default, and
// they then die of a bus error that says nothing of the cause.
//
// Returns a warning with the remedy, unless the file system at `path` has `wanted_bytes` free.
std::optional<std::string> SharedMemoryWarning(const std::string& path = "/dev/shm",
                                               int64_t wanted_bytes = int64_t{512} << 20);

}  // namespace baton::preflight

#endif  // BATON_PREFLIGHT_SHARED_MEMORY_H_
