#ifndef BATON_DATA_TOKEN_CHECK_H_
#define BATON_DATA_TOKEN_CHECK_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "data/stray_id.h"
#include "data/token_file.h"

namespace baton::data {

// Hears now and then how many more tokens have been read.
using TokensRead = absl::FunctionRef<void(int64_t tokens)>;

struct TokenCheck {
  int64_t documents = 0;
  int64_t tokens = 0;
  // Unset if there are no tokens.
  std::optional<int64_t> highest_id;
  int64_t stray_ids = 0;
  std::optional<StrayId> first_stray;
};

// Reads all of PREFIX.idx and PREFIX.bin, in constant memory. Fails if they are not a sound pair.
// Ids are stray unless they are from 0 to below `id_limit`.
absl::StatusOr<TokenCheck> CheckTokenFile(const std::string& prefix, int64_t id_limit,
                                          TokensRead on_read);

}  // namespace baton::data

#endif  // BATON_DATA_TOKEN_CHECK_H_
