#ifndef BATON_CLI_DATA_SHOW_H_
#define BATON_CLI_DATA_SHOW_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/output.h"

namespace baton::cli {

struct ShowOptions {
  // A job file, or a source.
  std::string path;
  // At most one of these three is given. `split` is also the name of a validation source.
  std::optional<int64_t> step;
  std::optional<std::string> split;
  std::optional<int64_t> document;
  // Of the samples.
  std::optional<int64_t> limit;
  // For a source.
  std::string tokenizer;
};
absl::StatusOr<Exit> Show(const ShowOptions& options, bool json);

}  // namespace baton::cli

#endif  // BATON_CLI_DATA_SHOW_H_
