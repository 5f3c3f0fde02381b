#ifndef BATON_CHECKPOINT_CLAIM_H_
#define BATON_CHECKPOINT_CLAIM_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/file_system.h"
#include "baton/v1/checkpoint.pb.h"

namespace baton::checkpoint {

// One attempt's ownership of a checkpoint directory, held by rank 0. It ends with this object or
// its process. For one thread.
class DirectoryClaim {
 public:
  // Removes the attempt's unfinished saves, and its folder if it saved nothing.
  virtual ~DirectoryClaim() = default;

  // Higher than any other in the directory when it was claimed.
  virtual int attempt() const = 0;

  // Call after a commit. Removes all but the newest `keep` checkpoints (0 keeps all) and abandoned
  // saves. Leaves alone later attempts, checkpoints that a Reader has open, and foreign files.
  // An error here harms no checkpoint, so it deserves only a warning.
  virtual absl::Status Prune(int keep) = 0;
};

// Creates `directory` if need be. FailedPrecondition, with the owner's description, while a job
// with another id holds a claim. The same id may take over, as its earlier attempt may be frozen.
absl::StatusOr<std::unique_ptr<DirectoryClaim>> Claim(const std::string& directory,
                                                      std::string_view job_id,
                                                      std::string_view description,
                                                      FileSystem& files = LocalFileSystem());

// The job that holds a claim now, if any. Writes nothing.
absl::StatusOr<std::optional<v1::DirectoryOwner>> FindOwner(const std::string& directory,
                                                            FileSystem& files = LocalFileSystem());

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_CLAIM_H_
