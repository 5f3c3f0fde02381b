#ifndef BATON_DATA_TOKEN_FILE_H_
#define BATON_DATA_TOKEN_FILE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace baton::data {

// The documents of one file, joined into one run of tokens. Immutable and thread-safe.
class TokenFile {
 public:
  virtual ~TokenFile() = default;

  virtual const std::string& path() const = 0;
  virtual int64_t documents() const = 0;
  virtual int64_t tokens() const = 0;

  // What these are asked for must lie within the file.

  // The position of each document's first token, from `first` on; for documents(), tokens().
  virtual absl::Status DocumentStarts(int64_t first, absl::Span<int64_t> starts) const = 0;
  virtual absl::StatusOr<int64_t> DocumentAt(int64_t position) const = 0;
  virtual absl::Status Read(int64_t first, absl::Span<int64_t> tokens) const = 0;
};

enum class IndexCheck {
  kWhole,
  // Opening checks both ends of the index, and each read the entries of its tokens.
  kAsRead,
};

// Opens PREFIX.bin and PREFIX.idx.
absl::StatusOr<std::unique_ptr<TokenFile>> OpenMegatronFile(const std::string& prefix,
                                                            IndexCheck check = IndexCheck::kWhole);

}  // namespace baton::data

#endif  // BATON_DATA_TOKEN_FILE_H_
