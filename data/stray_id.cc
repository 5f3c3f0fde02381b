#include "data/stray_id.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace baton::data {

std::string StrayId::Describe() const {
  return absl::StrCat(file, ": document ", document, " (counted from 0) holds token id ", id);
}

absl::StatusOr<StrayId> LocateStrayId(const TokenFile& file, int64_t position, int64_t id) {
  ASSIGN_OR_RETURN(const int64_t document, file.DocumentAt(position));
  return StrayId{file.path(), document, id};
}

}  // namespace baton::data
