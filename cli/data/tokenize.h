#ifndef BATON_CLI_DATA_TOKENIZE_H_
#define BATON_CLI_DATA_TOKENIZE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/data/token_output.h"
#include "data/text_options.h"

namespace baton::cli {

struct TokenizeOptions {
  std::vector<std::string> inputs;
  TokenOutputOptions output;
  data::TextOptions text;
  std::optional<int> workers;
};

// Prints its own results.
absl::Status Tokenize(const TokenizeOptions& options, bool json);

}  // namespace baton::cli

#endif  // BATON_CLI_DATA_TOKENIZE_H_
