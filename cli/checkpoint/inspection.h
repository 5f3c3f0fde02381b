#ifndef BATON_CLI_CHECKPOINT_INSPECTION_H_
#define BATON_CLI_CHECKPOINT_INSPECTION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "cli/checkpoint/selection.h"

namespace baton::cli {

enum class Condition {
  kOk,
  // Only optimizer files are missing.
  kWeightsOnly,
  kDamaged,
  // A newer Baton wrote it, or storage refused; it may well be whole.
  kUnreadable,
};

struct Inspection {
  StepFolder folder;
  Condition condition = Condition::kOk;
  // Each names its file.
  std::vector<std::string> errors = {};
  bool pinned = false;
  // Of the files that the manifest names.
  std::optional<int64_t> bytes = std::nullopt;
  std::optional<absl::Time> save_time = std::nullopt;
};

enum class Depth { kSizes, kEveryByte };

// Empty if a live job has pruned it since it was listed. It is not pruned while it is read.
std::optional<Inspection> Inspect(const StepFolder& folder, Depth depth);

}  // namespace baton::cli

#endif  // BATON_CLI_CHECKPOINT_INSPECTION_H_
