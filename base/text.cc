#include "base/text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "utf8_validity.h"

namespace baton {

std::string FormatBytes(double bytes) {
  for (const char* unit : {"B", "KiB", "MiB", "GiB"}) {
    if (bytes < 999.5) return absl::StrFormat("%.3g %s", bytes, unit);
    bytes /= 1024;
  }
  return absl::StrFormat("%.2f TiB", bytes);
}

std::string JsonQuote(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const size_t valid = utf8_range::SpanStructurallyValid(text);
    for (const char c : text.substr(0, valid)) {
      if (c == '"' || c == '\\') {
        quoted += {'\\', c};
      } else if (c == '\n') {
        quoted += "\\n";
      } else if (absl::ascii_iscntrl(c)) {
        absl::StrAppendFormat(&quoted, "\\u%04x", c);
      } else {
        quoted += c;
      }
    }
    if (valid == text.size()) break;
    quoted += "\\ufffd";
    text.remove_prefix(valid + 1);
  }
  return quoted + '"';
}

}  // namespace baton
