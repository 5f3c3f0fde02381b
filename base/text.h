#ifndef BATON_BASE_TEXT_H_
#define BATON_BASE_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace baton {

// Such as "512 B", "3.2 MiB" or "79.6 GiB".
std::string FormatBytes(double bytes);
inline std::string FormatBytes(int64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

// As a JSON string. A byte that is not UTF-8 becomes U+FFFD.
std::string JsonQuote(std::string_view text);

}  // namespace baton

#endif  // BATON_BASE_TEXT_H_
