#include "data/text_file.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "base/machine.h"
#include "base/status_macros.h"
#include "data/text_encoder.h"

namespace baton::data {
namespace {

// Held in memory, so that editing the text does not disturb a running job.
template <typename Stored>
class TextFile final : public TokenFile {
 public:
  TextFile(std::string path, int32_t end_of_document)
      : path_(std::move(path)), end_of_document_(end_of_document) {}

  void Add(const EncodedPiece& piece) {
    tokens_.insert(tokens_.end(), piece.ids.begin(), piece.ids.end());
    if (piece.ends_document) starts_.push_back(std::ssize(tokens_));
  }

  const std::string& path() const override { return path_; }
  int64_t documents() const override { return std::ssize(starts_) - 1; }
  int64_t tokens() const override { return starts_.back(); }

  absl::Status DocumentStarts(int64_t first, absl::Span<int64_t> starts) const override {
    std::copy_n(starts_.begin() + first, starts.size(), starts.begin());
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> DocumentAt(int64_t position) const override {
    return std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
  }

  absl::Status Read(int64_t first, absl::Span<int64_t> tokens) const override {
    std::copy_n(tokens_.begin() + first, tokens.size(), tokens.begin());
    for (auto next = std::ranges::upper_bound(starts_, first);
         next != starts_.end() && *next <= first + std::ssize(tokens); ++next) {
      tokens[*next - 1 - first] = end_of_document_;
    }
    return absl::OkStatus();
  }

 private:
  const std::string path_;
  const int32_t end_of_document_;
  // The last of each document only holds the place of `end_of_document_`, which may not fit. A
  // deque grows without a second copy of itself.
  std::deque<Stored> tokens_;
  std::vector<int64_t> starts_ = {0};
};

absl::Status CheckFits(const std::string& path, int64_t bytes) {
  static const int64_t memory = UsableMemory();
  if (bytes <= memory / 2) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(path, " makes its source too large to hold in memory as text; turn it into ",
                   "token files with `baton data tokenize`"));
}

template <typename Stored>
absl::StatusOr<std::vector<std::unique_ptr<TokenFile>>> Load(const std::vector<std::string>& paths,
                                                             const TextEncoder& encoder) {
  std::vector<std::unique_ptr<TokenFile>> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const FileInfo info, LocalFileSystem().Stat(path));
    RETURN_IF_ERROR(CheckFits(path, info.size));
    files.push_back(std::make_unique<TextFile<Stored>>(path, encoder.end_of_document()));
  }
  int64_t held = 0;
  RETURN_IF_ERROR(encoder.Encode(paths, [&](const EncodedPiece& piece) {
    static_cast<TextFile<Stored>&>(*files[piece.file]).Add(piece);
    held += piece.ids.size() * sizeof(Stored) + sizeof(int64_t);
    return CheckFits(paths[piece.file], held);
  }));
  return files;
}

}  // namespace

TextOptions TextOptionsOf(const v1::Data& data, const v1::DataSource& source) {
  TextOptions options;
  if (data.has_tokenizer()) options.tokenizer = data.tokenizer();
  if (data.special_tokens().has_end_of_document()) {
    options.end_of_document = data.special_tokens().end_of_document();
  }
  if (source.has_text_key()) options.text_key = source.text_key();
  options.skip_bad_lines = data.skip_bad_lines();
  options.on_skipped_line = [](std::string_view problem) {
    LOG_FIRST_N(WARNING, 100) << "skipped " << problem;
  };
  return options;
}

absl::StatusOr<std::vector<std::unique_ptr<TokenFile>>> OpenTextFiles(
    const std::vector<std::string>& paths, const TextOptions& options) {
  ASSIGN_OR_RETURN(const TextEncoder encoder, TextEncoder::Create(options));
  if (encoder.tokenizer().file.empty()) return Load<uint8_t>(paths, encoder);
  if (encoder.tokenizer().vocab_size <= 1 << 16) return Load<uint16_t>(paths, encoder);
  return Load<int32_t>(paths, encoder);
}

}  // namespace baton::data
