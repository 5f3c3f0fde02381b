#include <algorithm>
#include <filesystem>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "cli/checked_job.h"
#include "cli/json.h"
#include "cli/model/commands.h"
#include "cli/model/first_job.h"
#include "cli/model/job_text.h"
#include "cli/model/stored_model.h"
#include "cli/output.h"
#include "spec/job_file.h"

namespace baton::cli {
namespace {

namespace fs = std::filesystem;

// Also true for a link to nothing.
bool IsTaken(const fs::path& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

bool IsPlain(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; }

std::string JobName(const fs::path& file) {
  constexpr size_t kLongest = 100;
  std::string name = file.stem().native().substr(0, kLongest);
  std::ranges::replace_if(name, [](char c) { return !IsPlain(c); }, '-');
  name.erase(name.begin(), std::ranges::find_if(name, absl::ascii_isalnum));
  return name.empty() ? "job" : name;
}

// The job must not resume from what another left.
fs::path FreeDirectory(const fs::path& file, const std::string& name) {
  fs::path directory = file.parent_path() / name;
  for (int number = 2; directory == file || IsTaken(directory); ++number) {
    directory.replace_filename(absl::StrCat(name, "-", number));
  }
  return directory;
}

std::string ForShell(const std::string& word) {
  if (std::ranges::all_of(word, [](char c) { return IsPlain(c) || c == '/'; })) return word;
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

absl::Status CheckOneLine(const InitOptions& options) {
  std::vector<std::string> texts = options.data.paths;
  texts.insert(texts.end(), {options.model.path, options.model.tokenizer, options.data.text_key});
  for (const std::string& text : texts) {
    if (std::ranges::none_of(text, absl::ascii_iscntrl)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(Json(text).text(), " has a control character, which a job file cannot hold"));
  }
  return absl::OkStatus();
}

absl::Status WriteNewFile(const fs::path& file, std::string_view text) {
  FileSystem& files = LocalFileSystem();
  RETURN_IF_ERROR(files.CreateDirectories(file.parent_path()));
  ASSIGN_OR_RETURN(const std::unique_ptr<WritableFile> created, files.Create(file));
  absl::Status written = created->Append(text);
  written.Update(created->Sync());
  if (!written.ok()) files.Remove(file).IgnoreError();
  return written;
}

}  // namespace

absl::Status Init(const InitOptions& options, bool json) {
  if (options.out == "-" || options.out.ends_with('/')) {
    return absl::InvalidArgumentError("--out must name a file, such as job.yaml");
  }
  RETURN_IF_ERROR(CheckOneLine(options));
  ASSIGN_OR_RETURN(const fs::path given, spec::AbsolutePath(options.out));
  if (IsTaken(given)) {
    return absl::AlreadyExistsError(
        absl::StrCat(options.out, " exists, and is never replaced; name another file with --out"));
  }
  std::error_code error;
  const fs::path file = fs::weakly_canonical(given, error);
  if (error) {
    return absl::InvalidArgumentError(absl::StrCat(options.out, ": ", error.message()));
  }
  const std::string name = JobName(file);
  ASSIGN_OR_RETURN(const FirstJob job, ChooseFirstJob(options, name, FreeDirectory(file, name),
                                                      file.parent_path() / "corpus.jsonl"));
  RETURN_IF_ERROR(WriteNewFile(file, JobText(job, file.parent_path())));

  if (json) {
    PrintResult(
        Json::Object({{"path", file.native()}, {"job", Json::FromMessage(job.resolved)}}).text());
    return absl::OkStatus();
  }
  PrintResult(absl::StrCat("Wrote ", options.out, "\n", DescribeModel(job.resolved.model())));
  PrintMessage(absl::StrCat(options.data.paths.empty() ? "Name your data in it, and then" : "Next",
                            ": baton run ", ForShell(options.out)));
  return absl::OkStatus();
}

}  // namespace baton::cli
