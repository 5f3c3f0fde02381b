#ifndef BATON_CHECKPOINT_CLAIM_H_
#define BATON_CHECKPOINT_CLAIM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/file_system.h"
#include "baton/v1/checkpoint.pb.h"

namespace baton::checkpoint {

struct Retention {
  // The newest that are kept; 0 keeps all. Only the latest's lineage counts.
  int keep = 0;
  // Steps that are a multiple of this are kept too.
  int64_t keep_every = 0;
  // Step folders that do not count towards `keep`.
  std::set<std::string> damaged = {};
};

// One attempt's ownership of a checkpoint directory, held by rank 0. It ends with this object or
// its process. For one thread.
class DirectoryClaim {
 public:
  // Removes the attempt's unfinished saves, and its folder if it saved nothing.
  virtual ~DirectoryClaim() = default;

  // Higher than any other in the directory when it was claimed.
  virtual int attempt() const = 0;

  // Aborted once a later attempt has claimed the directory. This one must then commit nothing.
  virtual absl::Status CheckCurrent() = 0;

  // Call after a commit. Removes abandoned saves, and the checkpoints older than those it must
  // keep. Leaves alone later attempts, pins, checkpoints that a Reader has open, and foreign files.
  // An error here harms no checkpoint, so it deserves only a warning.
  virtual absl::Status Prune(const Retention& retention) = 0;

  // Removes what a failed save of this attempt has left, so that the step can be saved again.
  virtual absl::Status Discard(int64_t step) = 0;
};

// Creates `directory` if need be. FailedPrecondition, with the owner's description, while a job
// with another id holds a claim. The same id may take over, as its earlier attempt may be frozen,
// unless the holder's `launch` is higher: the frozen one may wake up only to claim.
absl::StatusOr<std::unique_ptr<DirectoryClaim>> Claim(const std::string& directory,
                                                      std::string_view job_id,
                                                      std::string_view description,
                                                      FileSystem& files = LocalFileSystem(),
                                                      int launch = 0);

// The job that holds a claim now, if any. Writes nothing.
absl::StatusOr<std::optional<v1::DirectoryOwner>> FindOwner(const std::string& directory,
                                                            FileSystem& files = LocalFileSystem());

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_CLAIM_H_
