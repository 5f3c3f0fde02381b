#include "data/token_check.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "base/status_macros.h"

namespace baton::data {

absl::StatusOr<TokenCheck> CheckTokenFile(const std::string& prefix, int64_t id_limit,
                                          TokensRead on_read) {
  constexpr int64_t kBlockTokens = 1 << 16;
  ASSIGN_OR_RETURN(const std::unique_ptr<TokenFile> file,
                   OpenMegatronFile(prefix, IndexCheck::kWhole));
  TokenCheck check;
  check.documents = file->documents();
  check.tokens = file->tokens();
  const auto is_stray = [&](int64_t id) { return id < 0 || id >= id_limit; };
  std::vector<int64_t> ids;
  for (int64_t position = 0; position < check.tokens; position += kBlockTokens) {
    ids.resize(std::min(kBlockTokens, check.tokens - position));
    RETURN_IF_ERROR(file->Read(position, absl::MakeSpan(ids)));
    check.highest_id = std::max(check.highest_id.value_or(ids[0]), std::ranges::max(ids));
    check.stray_ids += std::ranges::count_if(ids, is_stray);
    if (check.stray_ids > 0 && !check.first_stray) {
      const auto stray = std::ranges::find_if(ids, is_stray);
      ASSIGN_OR_RETURN(check.first_stray,
                       LocateStrayId(*file, position + (stray - ids.begin()), *stray));
    }
    on_read(std::ssize(ids));
  }
  return check;
}

}  // namespace baton::data
