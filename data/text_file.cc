#include <unistd.h>

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/activity.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "data/json_lines.h"
#include "data/text_decoding.h"
#include "data/token_file.h"

namespace baton::data {
namespace {

class TextFile final : public TokenFile {
 public:
  TextFile(std::string path, std::string bytes, std::vector<int64_t> starts)
      : path_(std::move(path)), bytes_(std::move(bytes)), starts_(std::move(starts)) {}

  const std::string& path() const override { return path_; }
  int64_t documents() const override { return std::ssize(starts_) - 1; }
  int64_t DocumentStart(int64_t document) const override { return starts_[document]; }

  void Read(int64_t first, absl::Span<int64_t> tokens) const override {
    std::copy_n(reinterpret_cast<const unsigned char*>(bytes_.data()) + first, tokens.size(),
                tokens.begin());
    for (auto next = std::ranges::upper_bound(starts_, first);
         next != starts_.end() && *next <= first + std::ssize(tokens); ++next) {
      tokens[*next - 1 - first] = kEndOfDocument;
    }
  }

 private:
  const std::string path_;
  // One byte a token. The last of each document only holds the place of kEndOfDocument.
  const std::string bytes_;
  const std::vector<int64_t> starts_;
};

// Copied and not mapped, so that editing the text does not disturb a running job.
absl::StatusOr<std::string> ReadBytes(const std::string& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ReadableFile> file, LocalFileSystem().Open(path));
  if (file->size() > sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " has ", file->size(), " bytes, too many to hold in memory as text; ",
                     "tokenize it into Megatron .bin and .idx files"));
  }
  // With room for what tokenizing and parsing append, so that neither copies it all.
  constexpr int64_t kSpareBytes = 128;
  std::string bytes;
  bytes.reserve(file->size() + kSpareBytes);
  bytes.resize(file->size());
  RETURN_IF_ERROR(file->Read(0, file->size(), bytes.data()));
  return bytes;
}

}  // namespace

absl::StatusOr<std::unique_ptr<TokenFile>> OpenTextFile(const std::string& path) {
  ASSIGN_OR_RETURN(std::string stored, ReadBytes(path));
  ASSIGN_OR_RETURN(std::string text, DecodeText(path, std::move(stored)));
  std::string bytes;
  std::vector<int64_t> starts = {0};
  const auto end_document = [&] {
    bytes += '\0';
    starts.push_back(std::ssize(bytes));
    Activity::Current().Tick();
  };
  if (IsJsonLines(path, text)) {
    bytes.reserve(text.size());
    RETURN_IF_ERROR(ReadJsonLines(path, std::move(text), [&](std::string_view document) {
      bytes += document;
      end_document();
    }));
  } else {
    bytes = std::move(text);
    end_document();
  }
  return std::make_unique<TextFile>(path, std::move(bytes), std::move(starts));
}

}  // namespace baton::data
