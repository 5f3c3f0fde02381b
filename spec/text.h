#ifndef BATON_SPEC_TEXT_H_
#define BATON_SPEC_TEXT_H_

#include <string>

#include "absl/status/statusor.h"

namespace baton::spec {

// Reads a configuration file, or a pipe, however an editor saved it. The result is UTF-8 with "\n"
// line ends and no byte-order mark. An error's message does not repeat `path`.
absl::StatusOr<std::string> ReadSmallText(const std::string& path);

}  // namespace baton::spec

#endif  // BATON_SPEC_TEXT_H_
