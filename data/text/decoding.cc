#include "data/text/decoding.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/git_lfs.h"
#include "base/status_macros.h"
#include "base/unicode.h"

namespace baton::data {
namespace {

using namespace std::string_view_literals;

// How far to look for a NUL byte, which no text has.
constexpr size_t kSniffedBytes = 8192;
constexpr size_t kMostWholeBytes = 512 << 20;

struct Signature {
  std::string_view magic;
  std::string_view description;
};

constexpr std::array kNotText = {
    Signature{"\x1f\x8b", "compressed twice; decompress it first"},
    Signature{"\x28\xb5\x2f\xfd", "compressed twice; decompress it first"},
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
    Signature{kLfsPointerStart, kLfsPointer},
};

// Empty if `bytes` may be text.
std::string_view DescribeNonText(std::string_view bytes) {
  for (const Signature& signature : kNotText) {
    if (bytes.starts_with(signature.magic)) return signature.description;
  }
  if (bytes.size() >= 512 && bytes.substr(257, 5) == "ustar" && bytes[99] == '\0') {
    return "a tar archive; extract it first";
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

// Makes UTF-8 without a byte-order mark, and leaves line ends alone.
class Utf8Stream final : public BlockStream {
 public:
  static absl::StatusOr<std::unique_ptr<BlockStream>> Open(const std::string& path) {
    ASSIGN_OR_RETURN(std::unique_ptr<BlockStream> bytes, OpenDecompressed(path));
    return std::make_unique<Utf8Stream>(path, std::move(bytes));
  }

  Utf8Stream(std::string path, std::unique_ptr<BlockStream> bytes)
      : path_(std::move(path)), bytes_(std::move(bytes)) {}

  absl::StatusOr<std::string> Next() override {
    ASSIGN_OR_RETURN(std::string block, bytes_->Next());
    const bool first = std::exchange(at_start_, false);
    if (first) RETURN_IF_ERROR(Recognize(block));
    if (high_byte_) {
      ASSIGN_OR_RETURN(block, FromUtf16(block));
    }
    if (!first) return block;
    if (block.starts_with(kByteOrderMark)) block.erase(0, kByteOrderMark.size());
    if (block.find('\0') < kSniffedBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          path_, " holds NUL bytes, so it is not text; a source is text in UTF-8 or UTF-16, ",
          "JSON Lines, or Megatron .bin and .idx files"));
    }
    // A file of only a mark may still end in half a character.
    return block.empty() ? Next() : block;
  }

  int64_t stored_bytes_read() const override { return bytes_->stored_bytes_read(); }

 private:
  absl::Status Recognize(std::string_view head) {
    if (const std::string_view what = DescribeNonText(head); !what.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(path_, " is ", what));
    }
    if (head.starts_with("\xff\xfe") || HasUtf16Zeros(head, 1)) {
      high_byte_ = 1;
    } else if (head.starts_with("\xfe\xff") || HasUtf16Zeros(head, 0)) {
      high_byte_ = 0;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> FromUtf16(std::string_view block) {
    pending_ += block;
    const auto unit = [&, high = *high_byte_](size_t i) -> uint32_t {
      return static_cast<uint8_t>(pending_[i + high]) << 8 |
             static_cast<uint8_t>(pending_[i + 1 - high]);
    };
    std::string text;
    size_t i = 0;
    for (; i + 2 <= pending_.size(); i += 2) {
      uint32_t code = unit(i);
      if ((code & 0xf800) == 0xd800) {
        if (i + 4 > pending_.size() || !IsSurrogatePair(code, unit(i + 2))) break;
        i += 2;
        code = JoinSurrogates(code, unit(i));
      }
      AppendUtf8(code, text);
    }
    pending_.erase(0, i);
    converted_ += i;
    line_ += std::ranges::count(text, '\n');
    // The next block may complete what is left, unless this one could not.
    if (pending_.empty() || i > 0) return text;
    return absl::InvalidArgumentError(absl::StrCat(
        path_, ":", line_, ": the UTF-16 text has half a character at byte ", converted_));
  }

  const std::string path_;
  const std::unique_ptr<BlockStream> bytes_;
  bool at_start_ = true;
  // The rest is for UTF-16. This is the position of the high byte within a code unit.
  std::optional<size_t> high_byte_;
  std::string pending_;
  int64_t converted_ = 0;
  int64_t line_ = 1;
};

absl::StatusOr<bool> HasLineFeed(const std::string& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<BlockStream> text, Utf8Stream::Open(path));
  while (true) {
    ASSIGN_OR_RETURN(const std::string block, text->Next());
    if (block.empty()) return false;
    if (block.find('\n') != std::string::npos) return true;
  }
}

// Makes LF of CRLF. A lone CR ends a line only in a file that has no other line ends.
class LineFeedStream final : public BlockStream {
 public:
  LineFeedStream(std::string path, std::unique_ptr<BlockStream> text)
      : path_(std::move(path)), text_(std::move(text)) {}

  absl::StatusOr<std::string> Next() override {
    ASSIGN_OR_RETURN(std::string block, text_->Next());
    if (std::exchange(held_return_, false)) {
      if (block.empty()) return "\r";
      block.insert(0, 1, '\r');
    }
    if (!has_line_feed_ && block.find('\n') != std::string::npos) has_line_feed_ = true;
    const size_t first = block.find('\r');
    if (first == std::string::npos) return block;
    if (!has_line_feed_) {
      ASSIGN_OR_RETURN(has_line_feed_, HasLineFeed(path_));
    }
    if (!*has_line_feed_) {
      std::ranges::replace(block, '\r', '\n');
      return block;
    }
    held_return_ = block.back() == '\r';
    size_t kept = first;
    for (size_t i = first; i < block.size() - (held_return_ ? 1 : 0); ++i) {
      if (block[i] != '\r' || block[i + 1] != '\n') block[kept++] = block[i];
    }
    block.resize(kept);
    return block.empty() ? Next() : block;
  }

  int64_t stored_bytes_read() const override { return text_->stored_bytes_read(); }

 private:
  const std::string path_;
  const std::unique_ptr<BlockStream> text_;
  // Unset until it is known.
  std::optional<bool> has_line_feed_;
  // The last block ended in CR, and the next may start with LF.
  bool held_return_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BlockStream>> OpenText(const std::string& path) {
  ASSIGN_OR_RETURN(std::unique_ptr<BlockStream> text, Utf8Stream::Open(path));
  return std::make_unique<LineFeedStream>(path, std::move(text));
}

absl::StatusOr<std::string> ReadText(const std::string& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<BlockStream> stream, OpenText(path));
  std::string text;
  while (true) {
    ASSIGN_OR_RETURN(const std::string block, stream->Next());
    if (block.empty()) return text;
    if (text.size() + block.size() > kMostWholeBytes) {
      return absl::InvalidArgumentError(absl::StrCat(path, " holds more than 512 MiB of text"));
    }
    text += block;
  }
}

size_t CharacterStart(std::string_view text, size_t position) {
  const size_t limit = position - std::min<size_t>(position, 3);
  while (position > limit && position < text.size() && (text[position] & 0xc0) == 0x80) --position;
  return position;
}

}  // namespace baton::data
