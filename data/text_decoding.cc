#include "data/text_decoding.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace baton::data {
namespace {

using namespace std::string_view_literals;

// How far to look for a NUL byte, which no text has.
constexpr size_t kSniffedBytes = 8192;

struct Signature {
  std::string_view magic;
  std::string_view description;
};

constexpr std::array kNotText = {
    Signature{"\x1f\x8b", "compressed with gzip; decompress it first"},
    Signature{"\x28\xb5\x2f\xfd", "compressed with zstd; decompress it first"},
    Signature{"\xfd\x37zXZ", "compressed with xz; decompress it first"},
    Signature{"\x04\x22\x4d\x18", "compressed with lz4; decompress it first"},
    Signature{"PK\x03\x04", "a zip archive; extract it first"},
    Signature{"7z\xbc\xaf", "a 7z archive; extract it first"},
    Signature{"PAR1\x15", "a Parquet file; convert it to JSON Lines"},
    Signature{"ARROW1\0"sv, "an Arrow file; convert it to JSON Lines"},
    Signature{"\xff\xff\xff\xff", "an Arrow file; convert it to JSON Lines"},
    Signature{"\x93NUMPY", "a NumPy array; token ids must be in Megatron .bin and .idx files"},
    Signature{"%PDF-", "a PDF file; extract its text first"},
    Signature{"\xff\xfe\0\0"sv, "UTF-32; save it as UTF-8"},
    Signature{"\0\0\xfe\xff"sv, "UTF-32; save it as UTF-8"},
    Signature{"version https://git-lfs", "a git-lfs pointer; run `git lfs pull` in its folder"},
};

// Empty if `bytes` may be text.
std::string_view DescribeNonText(std::string_view bytes) {
  for (const Signature& signature : kNotText) {
    if (bytes.starts_with(signature.magic)) return signature.description;
  }
  const bool bzip2 =
      bytes.size() >= 10 && bytes.starts_with("BZh") && bytes.substr(4, 6) == "1AY&SY";
  return bzip2 ? "compressed with bzip2; decompress it first" : "";
}

// Whether the bytes at `parity` look like the high bytes of UTF-16 that is nearly all ASCII.
bool HasUtf16Zeros(std::string_view bytes, size_t parity) {
  const std::string_view head = bytes.substr(0, kSniffedBytes);
  size_t ascii = 0;
  for (size_t i = 0; i + 1 < head.size(); i += 2) {
    const auto low = static_cast<unsigned char>(head[i + 1 - parity]);
    if (head[i + parity] != 0) continue;
    if (low < ' ' && low != '\t' && low != '\n' && low != '\r') return false;
    ascii += low < 0x80;
  }
  return ascii * 3 > head.size();
}

void AppendUtf8(uint32_t code, std::string& text) {
  constexpr std::array<uint32_t, 4> kLead = {0x00, 0xc0, 0xe0, 0xf0};
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(kLead[trailing] | code >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

// `high` is the position of the high byte within a code unit.
absl::StatusOr<std::string> Utf16ToUtf8(std::string_view path, std::string_view bytes,
                                        size_t high) {
  const auto unit = [&](size_t i) -> uint32_t {
    return static_cast<uint8_t>(bytes[i + high]) << 8 | static_cast<uint8_t>(bytes[i + 1 - high]);
  };
  std::string text;
  text.reserve(bytes.size() / 2);
  size_t i = 0;
  for (; i + 2 <= bytes.size(); i += 2) {
    uint32_t code = unit(i);
    if ((code & 0xf800) == 0xd800) {
      if (code >= 0xdc00 || i + 4 > bytes.size() || (unit(i + 2) & 0xfc00) != 0xdc00) break;
      i += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(i) & 0x3ff));
    }
    AppendUtf8(code, text);
  }
  if (i == bytes.size()) return text;
  return absl::DataLossError(absl::StrCat(path, ":", std::ranges::count(text, '\n') + 1,
                                          ": the UTF-16 text has half a character at byte ", i));
}

// A lone CR ends a line only in a file that has no other line ends.
void NormalizeLineEnds(std::string& text) {
  const size_t first = text.find('\r');
  if (first == std::string::npos) return;
  if (text.find('\n') == std::string::npos) {
    std::ranges::replace(text, '\r', '\n');
    return;
  }
  size_t kept = first;
  for (size_t i = first; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i];
  }
  text.resize(kept);
}

}  // namespace

absl::StatusOr<std::string> DecodeText(std::string_view path, std::string bytes) {
  if (const std::string_view what = DescribeNonText(bytes); !what.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is ", what));
  }
  const bool little_endian = bytes.starts_with("\xff\xfe") || HasUtf16Zeros(bytes, 1);
  if (little_endian || bytes.starts_with("\xfe\xff") || HasUtf16Zeros(bytes, 0)) {
    ASSIGN_OR_RETURN(bytes, Utf16ToUtf8(path, bytes, little_endian ? 1 : 0));
  }
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  if (std::string_view(bytes).substr(0, kSniffedBytes).find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError(absl::StrCat(
        path, " holds NUL bytes, so it is not text; a source is text in UTF-8 or UTF-16, ",
        "JSON Lines, or Megatron .bin and .idx files"));
  }
  NormalizeLineEnds(bytes);
  return bytes;
}

}  // namespace baton::data
