#ifndef BATON_WORKER_AGENT_ENGINE_FILE_H_
#define BATON_WORKER_AGENT_ENGINE_FILE_H_

#include <sys/stat.h>

#include <string>

#include "absl/status/statusor.h"
#include "base/child_process.h"

namespace baton::agent {

// A worker's baton-engine, held open so that every rank runs the build that the worker announced,
// whatever is installed meanwhile. Thread-safe.
class EngineFile {
 public:
  // Reads the file once, which takes milliseconds.
  static absl::StatusOr<EngineFile> Open(const std::string& path);

  // Baton's version and a checksum of the file, such as "0.1.0+9f3a61c2". Copies have the same.
  const std::string& build() const { return build_; }

  // As Spawn, with the program filled in. Fails if the file was overwritten in place.
  absl::StatusOr<pid_t> Run(Command command) const;

 private:
  EngineFile() = default;

  absl::Status CheckContents() const;
  bool IsAtPath() const;

  std::string path_;
  OwnedFd file_;
  struct stat opened_ = {};
  std::string build_;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_ENGINE_FILE_H_
