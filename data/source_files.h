#ifndef BATON_DATA_SOURCE_FILES_H_
#define BATON_DATA_SOURCE_FILES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace baton::data {

enum class SourceFormat {
  kText,    // plain text or JSON Lines, which need a tokenizer
  kTokens,  // Megatron .bin/.idx pairs
};

struct SourceFiles {
  SourceFormat format;
  // In name order. For kTokens, prefixes without .bin or .idx.
  std::vector<std::string> paths;
};

// The files that a source's `path` names: a file, a Megatron prefix or either of its files, or a
// glob. Looks only at names. NotFound if there are none.
absl::StatusOr<SourceFiles> FindSourceFiles(const std::string& path);

absl::StatusOr<SourceFormat> DetectFormat(const std::string& path);

}  // namespace baton::data

#endif  // BATON_DATA_SOURCE_FILES_H_
