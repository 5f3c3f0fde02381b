#include "base/terminal_text.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "absl/strings/str_format.h"
#include "utf8_validity.h"

namespace baton {
namespace {

// `character` is one valid UTF-8 sequence.
uint32_t CodePoint(std::string_view character) {
  const uint8_t lead = character.front();
  uint32_t point = lead & (0x7f >> std::countl_one(lead));
  for (const char next : character.substr(1)) point = point << 6 | (next & 0x3f);
  return point;
}

bool IsControl(uint32_t point) { return point < 0x20 || (point >= 0x7f && point <= 0x9f); }

// The bidirectional marks, overrides and isolates, and the line and paragraph separators.
bool MovesText(uint32_t point) {
  return point == 0x061c || point == 0x200e || point == 0x200f ||
         (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

std::string Escape(std::string_view bytes, bool keep_layout) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const uint8_t lead = bytes.front();
    std::string_view character = bytes.substr(0, std::max(1, std::countl_one(lead)));
    if (lead >= 0x80 && !utf8_range::IsStructurallyValid(character)) {
      character = bytes.substr(0, 1);
      absl::StrAppendFormat(&text, "\\x%02x", lead);
    } else if (lead == '\n' || lead == '\t') {
      text += keep_layout ? character : lead == '\n' ? "\\n" : "\\t";
    } else if (const uint32_t point = CodePoint(character); IsControl(point) || MovesText(point)) {
      text += lead < 0x80 ? absl::StrFormat("\\x%02x", point) : absl::StrFormat("\\u%04x", point);
    } else {
      text += character;
    }
    bytes.remove_prefix(character.size());
  }
  return text;
}

}  // namespace

std::string TerminalText(std::string_view bytes) { return Escape(bytes, /*keep_layout=*/true); }
std::string TerminalLine(std::string_view bytes) { return Escape(bytes, /*keep_layout=*/false); }

}  // namespace baton
