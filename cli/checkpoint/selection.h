#ifndef BATON_CLI_CHECKPOINT_SELECTION_H_
#define BATON_CLI_CHECKPOINT_SELECTION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace baton::cli {

struct StepFolder {
  std::string path;
  // Unknown for a folder that is named alone and whose manifest cannot be read.
  std::optional<int> attempt = std::nullopt;
  std::optional<int64_t> step = std::nullopt;
  // A later attempt went on from an earlier step, so no resume would use it.
  bool abandoned = false;
};

struct Selection {
  // The checkpoint directory, or the folder that was named alone.
  std::string root;
  // Oldest first.
  std::vector<StepFolder> folders = {};
  // Step folders without a manifest.
  std::vector<std::string> unfinished = {};
};

// The checkpoints that a user means by a checkpoint directory, an attempt's or a step's folder, or
// a job file. A `step` that none of them has is NotFound.
absl::StatusOr<Selection> SelectCheckpoints(const std::string& path, std::optional<int64_t> step);

}  // namespace baton::cli

#endif  // BATON_CLI_CHECKPOINT_SELECTION_H_
