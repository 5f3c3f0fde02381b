#ifndef BATON_DATA_TEXT_DECODING_H_
#define BATON_DATA_TEXT_DECODING_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace baton::data {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// A text file's bytes as they would be had a Unix editor saved it: UTF-8 in place of UTF-16, no
// byte-order mark, and LF line ends. Refuses compressed and binary files by name.
absl::StatusOr<std::string> DecodeText(std::string_view path, std::string bytes);

}  // namespace baton::data

#endif  // BATON_DATA_TEXT_DECODING_H_
