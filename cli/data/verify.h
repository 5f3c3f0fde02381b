#ifndef BATON_CLI_DATA_VERIFY_H_
#define BATON_CLI_DATA_VERIFY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/output.h"

namespace baton::cli {

struct VerifyTokensOptions {
  std::vector<std::string> inputs;
  // At most one of these is set.
  std::optional<int32_t> vocab_size;
  std::optional<std::string> tokenizer;
};

// Prints its own results.
absl::StatusOr<Exit> VerifyTokens(const VerifyTokensOptions& options, bool json);

}  // namespace baton::cli

#endif  // BATON_CLI_DATA_VERIFY_H_
