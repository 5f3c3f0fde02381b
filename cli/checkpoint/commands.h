#ifndef BATON_CLI_CHECKPOINT_COMMANDS_H_
#define BATON_CLI_CHECKPOINT_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "cli/output.h"

namespace baton::cli {

struct CheckpointOptions {
  // A checkpoint directory, a step folder or a job file.
  std::string path;
  std::optional<int64_t> step;
  // For `pin`.
  bool remove = false;
};

// Each prints its own results and errors.
Exit ListCheckpoints(const CheckpointOptions& options, bool json);
Exit VerifyCheckpoints(const CheckpointOptions& options, bool json);
Exit PinCheckpoint(const CheckpointOptions& options, bool json);

}  // namespace baton::cli

#endif  // BATON_CLI_CHECKPOINT_COMMANDS_H_
