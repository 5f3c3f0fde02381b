#include "spec/text.h"

#include <cerrno>
#include <cstdio>
#include <memory>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/unicode.h"
#include "spec/limits.h"

namespace baton::spec {
namespace {

absl::Status Unreadable() {
  return absl::InvalidArgumentError(
      absl::StrCat("cannot be read: ", std::generic_category().message(errno)));
}

absl::StatusOr<std::string> ReadBytes(const std::string& path) {
  const auto close = [](FILE* file) { fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(fopen(path.c_str(), "rbe"));
  if (file == nullptr) return Unreadable();
  std::string bytes(kMostBytes + 1, '\0');
  bytes.resize(fread(bytes.data(), 1, bytes.size(), file.get()));
  if (ferror(file.get()) != 0) return Unreadable();
  if (bytes.size() > kMostBytes) {
    return absl::InvalidArgumentError(absl::StrCat("is larger than ", kMostBytes >> 20,
                                                   " MiB, too large for a configuration file"));
  }
  return bytes;
}

std::string FromUtf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t i) -> char32_t {
    if (i + 1 >= bytes.size()) return 0;
    return static_cast<unsigned char>(bytes[i + !big_endian]) << 8 |
           static_cast<unsigned char>(bytes[i + big_endian]);
  };
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 2) {
    const bool is_pair = IsSurrogatePair(unit(i), unit(i + 2));
    AppendUtf8(is_pair ? JoinSurrogates(unit(i), unit(i + 2)) : unit(i), text);
    if (is_pair) i += 2;
  }
  return text;
}

// JSON writes an emoji as two \u escapes, which YAML parsers refuse.
std::string JoinEscapedSurrogates(std::string_view json) {
  const auto escape_at = [&](size_t i) -> char32_t {
    uint32_t code = 0;
    const bool found = i + 6 <= json.size() && json.substr(i, 2) == "\\u" &&
                       absl::SimpleHexAtoi(json.substr(i + 2, 4), &code);
    return found ? code : 0;
  };
  std::string text;
  for (size_t i = 0; i < json.size();) {
    if (IsSurrogatePair(escape_at(i), escape_at(i + 6))) {
      AppendUtf8(JoinSurrogates(escape_at(i), escape_at(i + 6)), text);
      i += 12;
    } else {
      const size_t length = json[i] == '\\' ? 2 : 1;
      text += json.substr(i, length);
      i += length;
    }
  }
  return text;
}

}  // namespace

absl::StatusOr<std::string> ReadSmallText(const std::string& path) {
  ASSIGN_OR_RETURN(std::string text, ReadBytes(path));
  // Without a byte-order mark, the first character is ASCII and so shows the order.
  if (text.size() >= 2 && (text.starts_with("\xFE\xFF") || text[0] == '\0')) {
    text = FromUtf16(text, /*big_endian=*/true);
  } else if (text.size() >= 2 && (text.starts_with("\xFF\xFE") || text[1] == '\0')) {
    text = FromUtf16(text, /*big_endian=*/false);
  }
  if (absl::StrContains(text, '\0')) {
    return absl::InvalidArgumentError("is not text in UTF-8 or UTF-16");
  }
  text = absl::StrReplaceAll(absl::StripPrefix(text, "\uFEFF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  const bool is_json = absl::StripLeadingAsciiWhitespace(text).starts_with('{');
  return is_json ? JoinEscapedSurrogates(text) : text;
}

}  // namespace baton::spec
