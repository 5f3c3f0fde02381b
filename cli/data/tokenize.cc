#include "cli/data/tokenize.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "base/machine.h"
#include "base/status_macros.h"
#include "cli/data/inputs.h"
#include "cli/data/work_progress.h"
#include "cli/output.h"
#include "data/text_encoder.h"

namespace baton::cli {
namespace {

// Each holds a copy of the tokenizer, and one reader cannot feed many more.
constexpr int kMostDefaultWorkers = 32;
constexpr int64_t kListedBadLines = 100;

int DefaultWorkers() { return std::min(UsableCores(), kMostDefaultWorkers); }

// Also finds an unreadable file now, rather than hours in.
absl::StatusOr<int64_t> TotalBytes(const std::vector<std::string>& paths) {
  int64_t total = 0;
  for (const std::string& path : paths) {
    const absl::StatusOr<std::unique_ptr<ReadableFile>> file = LocalFileSystem().Open(path);
    if (!file.ok()) return absl::InvalidArgumentError(file.status().message());
    total += (*file)->size();
  }
  return total;
}

absl::Status Encode(const data::TextEncoder& encoder, const std::vector<std::string>& paths,
                    data::TokenWriter& writer) {
  ASSIGN_OR_RETURN(const int64_t total_bytes, TotalBytes(paths));
  WorkProgress progress(total_bytes);
  RETURN_IF_ERROR(encoder.Encode(paths, [&](const data::EncodedPiece& piece) {
    progress.Update(piece.bytes_read, writer.tokens());
    RETURN_IF_ERROR(writer.Append(piece.ids));
    return piece.ends_document ? writer.EndDocument() : absl::OkStatus();
  }));
  // Even an empty document has its end.
  if (writer.tokens() > writer.documents()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("there is no text in ", paths.size() == 1 ? paths[0] : "any of the files"));
}

}  // namespace

absl::Status Tokenize(const TokenizeOptions& options, bool json) {
  ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                   FindInputs(options.inputs, data::SourceFormat::kText));
  int64_t skipped = 0;
  data::TextOptions text = options.text;
  text.workers = options.workers.value_or(DefaultWorkers());
  text.on_skipped_line = [&](std::string_view problem) {
    if (++skipped <= kListedBadLines) PrintMessage(absl::StrCat("skipped ", problem));
    if (skipped == kListedBadLines + 1) PrintMessage("further bad lines are only counted");
  };
  ASSIGN_OR_RETURN(const data::TextEncoder encoder, data::TextEncoder::Create(text));
  if (const std::string& warning = encoder.tokenizer().warning; !warning.empty()) {
    PrintMessage(absl::StrCat("warning: ", warning));
  }
  ASSIGN_OR_RETURN(
      const WrittenTokens written,
      WriteTokens(options.output, data::TypeForIdsBelow(encoder.id_limit()),
                  [&](data::TokenWriter& writer) { return Encode(encoder, paths, writer); }));

  if (json) {
    Json::Members members = written.ToJson();
    members.insert(members.end(), {{"files", paths.size()},
                                   {"vocab_size", encoder.id_limit()},
                                   {"end_of_document", encoder.end_of_document()},
                                   {"skipped_lines", skipped}});
    PrintResult(Json::Object(members).text());
    return absl::OkStatus();
  }
  PrintResult(written.Describe());
  PrintResult(absl::StrCat("the vocabulary has ", encoder.id_limit(), " ids, and ",
                           encoder.end_of_document(), " ends each document"));
  if (skipped > 0) PrintResult(absl::StrCat("skipped ", Plural(skipped, "bad line")));
  return absl::OkStatus();
}

}  // namespace baton::cli
