#ifndef BATON_CLI_DATA_MERGE_H_
#define BATON_CLI_DATA_MERGE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/data/token_output.h"

namespace baton::cli {

struct MergeOptions {
  std::vector<std::string> inputs;
  TokenOutputOptions output;
};

// Prints its own results.
absl::Status Merge(const MergeOptions& options, bool json);

}  // namespace baton::cli

#endif  // BATON_CLI_DATA_MERGE_H_
