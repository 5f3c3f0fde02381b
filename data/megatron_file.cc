#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/file_map.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "data/token_file.h"

namespace baton::data {
namespace {

static_assert(std::endian::native == std::endian::little, "stored numbers are little-endian");

constexpr std::string_view kMagic("MMIDIDX\0\0", 9);
constexpr int64_t kHeaderBytes = 34;
// Smaller files are best read ahead whole.
constexpr int64_t kLargeFileBytes = int64_t{256} << 20;

// Nothing in these files is aligned.
template <typename T>
T Load(const char* array, int64_t index = 0) {
  T value;
  std::memcpy(&value, array + index * sizeof(T), sizeof(T));
  return value;
}

struct TokenType {
  int code;
  int64_t bytes;
  void (*widen)(const char* stored, absl::Span<int64_t> tokens);
};

template <typename T>
constexpr TokenType TypeOf(int code) {
  return {code, sizeof(T), [](const char* stored, absl::Span<int64_t> tokens) {
            for (int64_t i = 0; i < std::ssize(tokens); ++i) {
              // NOLINTNEXTLINE(bugprone-signed-char-misuse): a negative int8 id must stay so.
              tokens[i] = static_cast<int64_t>(Load<T>(stored, i));
            }
          }};
}

constexpr std::array kTokenTypes = {TypeOf<uint8_t>(1), TypeOf<int8_t>(2),  TypeOf<int16_t>(3),
                                    TypeOf<int32_t>(4), TypeOf<int64_t>(5), TypeOf<uint16_t>(8)};

// Points into a mapped .idx file.
struct Index {
  TokenType type;
  int64_t sequences;
  int64_t documents;
  const char* lengths;
  const char* offsets;
  const char* first_sequences;
};

absl::Status Damaged(std::string_view path, std::string_view why) {
  return absl::DataLossError(absl::StrCat(path, " is damaged: ", why));
}

absl::StatusOr<TokenType> FindType(const std::string& path, int code) {
  const auto* type = std::ranges::find(kTokenTypes, code, &TokenType::code);
  if (type != kTokenTypes.end()) return *type;
  if (code != 6 && code != 7) return Damaged(path, absl::StrCat("unknown token type ", code));
  return absl::InvalidArgumentError(
      absl::StrCat(path, " has type ", code,
                   ", which is float32 or float64 by Megatron's version; token ids are integers"));
}

absl::StatusOr<Index> ParseIndex(const std::string& path, std::string_view bytes) {
  const int64_t size = std::ssize(bytes);
  if (bytes.starts_with("version https://git-lfs")) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is a git-lfs pointer; run `git lfs pull` in its folder"));
  }
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is not a Megatron index: it does not start with MMIDIDX"));
  }
  if (size < kHeaderBytes)
    return Damaged(path, absl::StrCat("it is cut short at ", size, " bytes"));
  if (const auto version = Load<uint64_t>(bytes.data() + 9); version != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " has version ", version, ", and Baton reads version 1"));
  }
  ASSIGN_OR_RETURN(const TokenType type, FindType(path, Load<uint8_t>(bytes.data() + 17)));

  const auto sequences = Load<int64_t>(bytes.data() + 18);
  const auto boundaries = Load<int64_t>(bytes.data() + 26);
  if (sequences < 0 || boundaries < 1 || sequences > size || boundaries > size ||
      size != kHeaderBytes + 12 * sequences + 8 * boundaries) {
    return Damaged(path, absl::StrCat("its ", size, " bytes do not fit its header's ", sequences,
                                      " sequences and ", boundaries, " document boundaries"));
  }
  const char* lengths = bytes.data() + kHeaderBytes;
  const Index index = {.type = type,
                       .sequences = sequences,
                       .documents = boundaries - 1,
                       .lengths = lengths,
                       .offsets = lengths + 4 * sequences,
                       .first_sequences = lengths + 12 * sequences};

  int64_t previous = 0;
  for (int64_t document = 0; document <= index.documents; ++document) {
    const auto first = Load<int64_t>(index.first_sequences, document);
    if (first < previous || first > sequences || (document == 0 && first != 0) ||
        (document == index.documents && first != sequences)) {
      return Damaged(path, absl::StrCat("document boundary ", document, " is at sequence ", first,
                                        ", but they must rise from 0 to ", sequences));
    }
    previous = first;
  }
  return index;
}

class MegatronFile final : public TokenFile {
 public:
  MegatronFile(const std::string& prefix, FileMap idx, FileMap bin, const Index& index)
      : path_(prefix + ".bin"),
        index_path_(prefix + ".idx"),
        idx_(std::move(idx)),
        bin_(std::move(bin)),
        index_(index) {}

  // Checks every sequence against the .bin file. Call once, before all else.
  absl::Status FindRuns() {
    const int64_t size = std::ssize(bin_.bytes());
    int64_t end = 0;
    for (int64_t sequence = 0; sequence < index_.sequences; ++sequence) {
      const int64_t length = Load<int32_t>(index_.lengths, sequence);
      const auto offset = Load<int64_t>(index_.offsets, sequence);
      if (length < 0 || offset < end) {
        return Damaged(index_path_,
                       absl::StrCat("sequence ", sequence,
                                    " has a negative length or overlaps the one before"));
      }
      if (offset > size - length * index_.type.bytes) {
        return absl::DataLossError(absl::StrCat(path_, " is cut short: it has ", size,
                                                " bytes, but ", index_path_, " puts ", length,
                                                " tokens at byte ", offset));
      }
      if (offset != end) runs_.push_back({tokens_, offset});
      tokens_ += length;
      end = offset + length * index_.type.bytes;
    }
    if (end == size) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat(path_, " has ", size, " bytes, but ", index_path_,
                                            " describes only ", end, "; they are not a pair"));
  }

  const std::string& path() const override { return path_; }
  int64_t documents() const override { return index_.documents; }

  int64_t DocumentStart(int64_t document) const override {
    const auto sequence = Load<int64_t>(index_.first_sequences, document);
    if (sequence == index_.sequences) return tokens_;
    const auto offset = Load<int64_t>(index_.offsets, sequence);
    const Run& run = *(std::ranges::upper_bound(runs_, offset, {}, &Run::offset) - 1);
    return run.first_token + (offset - run.offset) / index_.type.bytes;
  }

  void Read(int64_t first, absl::Span<int64_t> tokens) const override {
    while (!tokens.empty()) {
      const auto next = std::ranges::upper_bound(runs_, first, {}, &Run::first_token);
      const Run& run = *(next - 1);
      const absl::Span<int64_t> part =
          tokens.subspan(0, (next == runs_.end() ? tokens_ : next->first_token) - first);
      index_.type.widen(
          bin_.bytes().data() + run.offset + (first - run.first_token) * index_.type.bytes, part);
      first += std::ssize(part);
      tokens.remove_prefix(part.size());
    }
  }

 private:
  // Tokens that are contiguous in the .bin file. Megatron's own builder writes a single run.
  struct Run {
    int64_t first_token;
    int64_t offset;
  };

  const std::string path_;
  const std::string index_path_;
  const FileMap idx_;
  const FileMap bin_;
  const Index index_;
  std::vector<Run> runs_ = {{0, 0}};
  int64_t tokens_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TokenFile>> OpenMegatronFile(const std::string& prefix) {
  for (const char* extension : {".idx", ".bin"}) {
    if (absl::IsNotFound(LocalFileSystem().Stat(prefix + extension).status())) {
      return absl::NotFoundError(absl::StrCat(
          prefix, extension, " is missing; Megatron token files come as a .bin and .idx pair"));
    }
  }
  ASSIGN_OR_RETURN(FileMap idx, FileMap::Open(prefix + ".idx"));
  ASSIGN_OR_RETURN(FileMap bin, FileMap::Open(prefix + ".bin"));
  ASSIGN_OR_RETURN(const Index index, ParseIndex(prefix + ".idx", idx.bytes()));
  if (std::ssize(bin.bytes()) > kLargeFileBytes) bin.ExpectRandomReads();
  auto file = std::make_unique<MegatronFile>(prefix, std::move(idx), std::move(bin), index);
  RETURN_IF_ERROR(file->FindRuns());
  return file;
}

}  // namespace baton::data
