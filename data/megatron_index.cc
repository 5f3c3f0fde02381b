#include "data/megatron_index.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "base/git_lfs.h"
#include "base/status_macros.h"
#include "data/pooled_file.h"

namespace baton::data {
namespace {

static_assert(std::endian::native == std::endian::little, "stored numbers are little-endian");

constexpr std::string_view kMagic("MMIDIDX\0\0", 9);
constexpr int64_t kHeaderBytes = 34;

// The entries of a window: about a page, and more while the reads follow each other.
constexpr int64_t kSmallWindow = 512;
constexpr int64_t kLargeWindow = 1 << 15;

// Nothing in these files is aligned.
template <typename T>
T Load(const char* array, int64_t index = 0) {
  T value;
  std::memcpy(&value, array + index * sizeof(T), sizeof(T));
  return value;
}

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

}  // namespace

template <typename Entry>
void IndexArray<Entry>::Fill(int64_t i) {
  const bool goes_on = !window_.empty() && i == first_ + std::ssize(window_);
  const int64_t count =
      goes_on ? std::clamp(2 * std::ssize(window_), kSmallWindow, kLargeWindow) : kSmallWindow;
  first_ = goes_on ? i : std::max<int64_t>(0, i - count / 2);
  window_.resize(std::min(count, size_ - first_));
  if (status_.ok()) {
    status_ =
        file_.Read(start_ + first_ * sizeof(Entry), window_.size() * sizeof(Entry), window_.data());
  }
  if (!status_.ok()) std::ranges::fill(window_, 0);
}

template <typename Entry>
int64_t IndexArray<Entry>::LastAtMost(int64_t value, int64_t top) {
  // Guessing by proportion mostly needs a read or two. Halving bounds the others.
  constexpr int kGuesses = 4;
  int64_t low = 0;
  int64_t high = size_;
  absl::int128 low_value = 0;
  absl::int128 high_value = absl::int128(std::max(top, value)) + 1;
  const auto narrow = [&](int64_t i) {
    if (i <= low || i >= high) return;
    const int64_t entry = (*this)[i];
    (entry <= value ? low : high) = i;
    (entry <= value ? low_value : high_value) = entry;
  };
  // NOLINTNEXTLINE(bugprone-infinite-loop): `narrow` moves one of the bounds.
  for (int round = 0; high - low > 1; ++round) {
    const int64_t ahead =
        round < kGuesses
            ? static_cast<int64_t>((value - low_value) * (high - low) / (high_value - low_value))
            : (high - low) / 2;
    narrow(std::clamp(low + ahead, low + 1, high - 1));
    narrow(first_);
    narrow(first_ + std::ssize(window_) - 1);
  }
  return low;
}

template class IndexArray<int32_t>;
template class IndexArray<int64_t>;

absl::StatusOr<MegatronIndexFile> MegatronIndexFile::Open(const std::string& path) {
  MegatronIndexFile index;
  index.path_ = path;
  ASSIGN_OR_RETURN(index.file_, OpenPooledFile(path));
  RETURN_IF_ERROR(index.ReadHeader());
  return index;
}

absl::Status MegatronIndexFile::ReadHeader() {
  const int64_t size = file_->size();
  std::string header(std::min(size, kHeaderBytes), '\0');
  RETURN_IF_ERROR(file_->Read(0, std::ssize(header), header.data()));
  if (header.starts_with(kLfsPointerStart)) {
    return absl::InvalidArgumentError(absl::StrCat(path_, " is ", kLfsPointer));
  }
  if (!kMagic.starts_with(header.substr(0, kMagic.size()))) {
    return absl::InvalidArgumentError(
        absl::StrCat(path_, " is not a Megatron index: it does not start with MMIDIDX"));
  }
  if (size < kHeaderBytes) return Damaged(absl::StrCat("it is cut short at ", size, " bytes"));
  if (const auto version = Load<uint64_t>(header.data() + 9); version != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(path_, " has version ", version, ", and Baton reads version 1"));
  }

  const int code = Load<uint8_t>(header.data() + 17);
  if (code == 6 || code == 7) {
    return absl::InvalidArgumentError(absl::StrCat(
        path_, " has type ", code,
        ", which is float32 or float64 by Megatron's version; token ids are integers"));
  }
  const auto* type = std::ranges::find(kTokenTypes, code, &TokenType::code);
  if (type == kTokenTypes.end()) return Damaged(absl::StrCat("unknown token type ", code));
  type_ = *type;

  sequences_ = Load<int64_t>(header.data() + 18);
  const auto boundaries = Load<int64_t>(header.data() + 26);
  if (sequences_ < 0 || boundaries < 1 || sequences_ > size || boundaries > size ||
      size != kHeaderBytes + 12 * sequences_ + 8 * boundaries) {
    return Damaged(absl::StrCat("its ", size, " bytes do not fit its header's ", sequences_,
                                " sequences and ", boundaries, " document boundaries"));
  }
  documents_ = boundaries - 1;
  return absl::OkStatus();
}

IndexArray<int32_t> MegatronIndexFile::Lengths() const {
  return {*file_, kHeaderBytes, sequences_};
}

IndexArray<int64_t> MegatronIndexFile::Offsets() const {
  return {*file_, kHeaderBytes + 4 * sequences_, sequences_};
}

IndexArray<int64_t> MegatronIndexFile::Boundaries() const {
  return {*file_, kHeaderBytes + 12 * sequences_, documents_ + 1};
}

absl::Status MegatronIndexFile::Damaged(std::string_view why) const {
  return absl::DataLossError(absl::StrCat(path_, " is damaged: ", why));
}

}  // namespace baton::data
