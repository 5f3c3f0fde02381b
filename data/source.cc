#include "data/source.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/activity.h"
#include "base/arithmetic.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "data/in_parallel.h"
#include "data/stray_id.h"
#include "data/text_file.h"
#include "data/token_file.h"

namespace baton::data {
namespace {

// A checksum covers all of a source up to kFullTokens, and kWindows windows of a larger one.
constexpr int64_t kFullTokens = int64_t{1} << 24;
constexpr int64_t kWindows = 256;
constexpr int64_t kWindowTokens = 4096;

// The last entry of `before` that is at most `position`, which skips empty files.
int64_t FileAt(const std::vector<int64_t>& before, int64_t position) {
  return std::ranges::upper_bound(before, position) - before.begin() - 1;
}

absl::Status BadToken(const TokenFile& file, int64_t position, int64_t id, int32_t vocab_size) {
  ASSIGN_OR_RETURN(const StrayId stray, LocateStrayId(file, position, id));
  return absl::InvalidArgumentError(absl::StrCat(
      stray.Describe(), ", outside the model's vocabulary of ", vocab_size, " (model.vocab_size)"));
}

absl::crc32c_t Extend(absl::crc32c_t crc, absl::Span<const int64_t> values) {
  return absl::ExtendCrc32c(crc, std::string_view(reinterpret_cast<const char*>(values.data()),
                                                  values.size() * sizeof(int64_t)));
}

using TokenFiles = std::vector<std::unique_ptr<TokenFile>>;

absl::StatusOr<TokenFiles> OpenTokenFiles(const std::vector<std::string>& prefixes,
                                          int64_t index_budget) {
  for (size_t i = 0; i < prefixes.size() && index_budget >= 0; ++i) {
    index_budget -= LocalFileSystem().Stat(prefixes[i] + ".idx").value_or(FileInfo()).size;
  }
  const IndexCheck check = index_budget >= 0 ? IndexCheck::kWhole : IndexCheck::kAsRead;
  TokenFiles files;
  for (auto& file : OpenInParallel(
           prefixes.size(), [&](size_t i) { return OpenMegatronFile(prefixes[i], check); })) {
    ASSIGN_OR_RETURN(files.emplace_back(), std::move(file));
  }
  return files;
}

absl::StatusOr<TokenFiles> OpenText(const std::vector<std::string>& paths, TextOptions options,
                                    Source::SkippedLines& skipped) {
  // One source at a time, since each may start a tokenizer.
  static absl::NoDestructor<absl::Mutex> turn;
  const absl::MutexLock lock(*turn);
  options.on_skipped_line = [&skipped, tell = options.on_skipped_line](std::string_view problem) {
    if (skipped.count++ == 0) skipped.first_problem = problem;
    if (tell) tell(problem);
  };
  return OpenTextFiles(paths, options);
}

}  // namespace

absl::StatusOr<Source> Source::Open(const SourceFiles& files, int32_t vocab_size,
                                    const TextOptions& text, int64_t index_budget) {
  Source source(vocab_size);
  ASSIGN_OR_RETURN(TokenFiles opened, files.format == SourceFormat::kText
                                          ? OpenText(files.paths, text, source.skipped_lines_)
                                          : OpenTokenFiles(files.paths, index_budget));
  for (std::unique_ptr<TokenFile>& file : opened) {
    source.documents_before_.push_back(source.documents() + file->documents());
    source.tokens_before_.push_back(source.tokens() + file->tokens());
    source.files_.push_back(std::move(file));
  }
  return source;
}

absl::StatusOr<int64_t> Source::DocumentStart(int64_t document) const {
  int64_t start = 0;
  RETURN_IF_ERROR(DocumentStarts(document, absl::MakeSpan(&start, 1)));
  return start;
}

absl::Status Source::DocumentStarts(int64_t first, absl::Span<int64_t> starts) const {
  while (!starts.empty() && first < documents()) {
    const int64_t file = FileAt(documents_before_, first);
    const absl::Span<int64_t> part = starts.subspan(0, documents_before_[file + 1] - first);
    RETURN_IF_ERROR(files_[file]->DocumentStarts(first - documents_before_[file], part));
    for (int64_t& start : part) start += tokens_before_[file];
    first += std::ssize(part);
    starts.remove_prefix(part.size());
  }
  std::ranges::fill(starts, tokens());
  return absl::OkStatus();
}

absl::Status Source::Read(int64_t first, absl::Span<int64_t> tokens) const {
  while (!tokens.empty()) {
    const int64_t file = FileAt(tokens_before_, first);
    const int64_t position = first - tokens_before_[file];
    const absl::Span<int64_t> part = tokens.subspan(0, tokens_before_[file + 1] - first);
    RETURN_IF_ERROR(files_[file]->Read(position, part));
    const auto* bad =
        std::ranges::find_if(part, [&](int64_t id) { return id < 0 || id >= vocab_size_; });
    if (bad != part.end()) {
      return BadToken(*files_[file], position + (bad - part.begin()), *bad, vocab_size_);
    }
    Activity::Current().Tick();
    first += std::ssize(part);
    tokens.remove_prefix(part.size());
  }
  return absl::OkStatus();
}

absl::Status Source::FindDocuments(int64_t first, absl::Span<int64_t> documents) const {
  const int64_t file = FileAt(tokens_before_, first);
  ASSIGN_OR_RETURN(int64_t document, files_[file]->DocumentAt(first - tokens_before_[file]));
  document += documents_before_[file];
  std::array<int64_t, 64> ends{};
  while (!documents.empty()) {
    RETURN_IF_ERROR(DocumentStarts(document + 1, absl::MakeSpan(ends)));
    for (const int64_t end : ends) {
      const absl::Span<int64_t> part = documents.subspan(0, std::max<int64_t>(end - first, 0));
      std::ranges::fill(part, document++);
      first += std::ssize(part);
      documents.remove_prefix(part.size());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> Source::Checksum() const {
  const bool full = tokens() <= kFullTokens;
  const int64_t windows = full ? CeilDivide(tokens(), kWindowTokens) : kWindows;
  absl::crc32c_t crc{0};
  std::vector<int64_t> values;
  for (int64_t window = 0; window < windows; ++window) {
    const int64_t first =
        full ? window * kWindowTokens : (tokens() - kWindowTokens) * window / (kWindows - 1);
    values.resize(std::min(kWindowTokens, tokens() - first));
    RETURN_IF_ERROR(Read(first, absl::MakeSpan(values)));
    crc = Extend(crc, values);
  }
  const int64_t groups = full ? CeilDivide(documents(), kWindowTokens) : kWindows;
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t first = full ? group * kWindowTokens : documents() * group / kWindows;
    values.resize(full ? std::min(kWindowTokens, documents() - first) : 1);
    RETURN_IF_ERROR(DocumentStarts(first, absl::MakeSpan(values)));
    crc = Extend(crc, values);
  }
  return static_cast<uint32_t>(crc);
}

}  // namespace baton::data
