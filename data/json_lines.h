#ifndef BATON_DATA_JSON_LINES_H_
#define BATON_DATA_JSON_LINES_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace baton::data {

// By the extension of `path`, and where that says nothing, by how the decoded text starts.
bool IsJsonLines(std::string_view path, std::string_view text);

// Passes on the "text" of each line of a decoded file, skipping blank lines. Stops at the first bad
// line, and names it.
absl::Status ReadJsonLines(std::string_view path, std::string text,
                           absl::FunctionRef<void(std::string_view)> add_document);

}  // namespace baton::data

#endif  // BATON_DATA_JSON_LINES_H_
