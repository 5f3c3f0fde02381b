#ifndef BATON_BASE_STATUS_MACROS_H_
#define BATON_BASE_STATUS_MACROS_H_

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression)                                     \
  do {                                                                  \
    if (absl::Status baton_status = (expression); !baton_status.ok()) { \
      return baton_status;                                              \
    }                                                                   \
  } while (false)

#define BATON_JOIN_EXPANDED(a, b) a##b
#define BATON_JOIN(a, b) BATON_JOIN_EXPANDED(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define BATON_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                              \
  if (!result.ok()) return std::move(result).status();     \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSIGN_OR_RETURN(target, expression) \
  BATON_ASSIGN_OR_RETURN(BATON_JOIN(baton_result_, __LINE__), target, expression)

namespace baton {

// Returns `status` with "context: " before its message.
inline absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace baton

#endif  // BATON_BASE_STATUS_MACROS_H_
