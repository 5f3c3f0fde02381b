#include "preflight/files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "checkpoint/claim.h"
#include "checkpoint/hugging_face_folder.h"
#include "checkpoint/initial_weights.h"
#include "checkpoint/reader.h"
#include "checkpoint/resume_points.h"
#include "data/corpus.h"
#include "data/source_files.h"
#include "preflight/job_data.h"
#include "preflight/resume.h"
#include "spec/fields.h"

namespace baton::preflight {
namespace {

constexpr std::string_view kDirectory = "checkpoint.directory";
constexpr std::string_view kInitFrom = "model.init_from";

// The directory is made when the job starts, so its nearest existing ancestor decides.
absl::Status CheckWritable(const std::string& directory) {
  std::filesystem::path existing = directory;
  std::error_code error;
  while (existing.has_relative_path() &&
         !std::filesystem::exists(std::filesystem::symlink_status(existing, error))) {
    existing = existing.parent_path();
  }
  if (!std::filesystem::is_directory(existing, error)) {
    return absl::InvalidArgumentError(absl::StrCat(existing.string(), " is not a folder"));
  }
  if (access(existing.c_str(), W_OK | X_OK) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot write to ", existing.string()));
}

void CheckResume(const v1::JobSpec& job, const data::Corpus* corpus,
                 const checkpoint::Reader& reader, spec::Problems& problems) {
  constexpr std::string_view kBatch = "training.global_batch_size";
  if (const int before = reader.manifest().job().training().global_batch_size();
      problems.Sound({kBatch}) && before != job.training().global_batch_size()) {
    problems.Note(kBatch, absl::StrCat("changes from the checkpoint's ", before, " to ",
                                       job.training().global_batch_size()));
  }
  if (const bool masks = job.data().mask_documents();
      masks != reader.manifest().job().data().mask_documents()) {
    problems.Note("data.mask_documents",
                  absl::StrCat("changes from the checkpoint's ", masks ? "false" : "true"));
  }
  std::vector<Difference> differences =
      ResumeDifferences(job, corpus ? &corpus->fingerprint() : nullptr, reader.manifest());
  std::erase_if(differences, [&](const Difference& d) { return !problems.Sound({d.key}); });
  for (const Difference& difference : differences) {
    problems.Error(difference.key, difference.message);
  }
  if (!differences.empty()) {
    problems.Note(kDirectory, absl::StrCat("the job would resume from ", reader.path(),
                                           "; to start afresh, choose another directory"));
  }
}

// Returns false if it is unknown whether the job would resume.
bool CheckDirectory(const v1::JobSpec& job, const data::Corpus* corpus,
                    std::optional<v1::CheckpointManifest>& resumed, spec::Problems& problems) {
  const std::string& directory = job.checkpoint().directory();
  // A bad name gives a bad default directory.
  if (!problems.Sound({"name", kDirectory})) return false;
  if (!problems.Check(kDirectory, CheckWritable(directory))) return false;

  if (checkpoint::IsHuggingFaceFolder(directory)) {
    problems.Error(
        kDirectory,
        absl::StrCat(directory,
                     " holds a Hugging Face model, which init_from would read in place of "
                     "the checkpoints; choose another directory"));
    return false;
  }

  const auto owner = checkpoint::FindOwner(directory);
  if (!problems.Check(kDirectory, owner.status())) return false;
  if (owner->has_value()) {
    problems.Error(
        kDirectory,
        absl::StrCat(directory, " is in use by ", (*owner)->description(),
                     "; stop that job or end that process, or choose another directory"));
    return false;
  }

  auto points = checkpoint::ResumePoints::List(job.checkpoint());
  if (!problems.Check(kDirectory, points.status())) return false;
  const auto reader = points->Next();
  if (!problems.Check(kDirectory, reader.status())) return false;
  if (*reader == nullptr) return true;
  for (const checkpoint::ResumePoints::Damage& damage : points->damaged()) {
    problems.Warning(
        kDirectory, absl::StrCat(damage.reason, "; the job would resume from ", (*reader)->path()));
  }
  resumed = (*reader)->manifest();
  CheckResume(job, corpus, **reader, problems);
  return true;
}

void CheckInitialWeights(const v1::JobSpec& job, spec::Problems& problems) {
  const auto is_sound = [&](std::string_view key) { return problems.Sound({key}); };
  if (!job.model().has_init_from() || !is_sound(kInitFrom) ||
      !std::ranges::all_of(spec::kShapeKeys, is_sound)) {
    return;
  }
  problems.Check(kInitFrom, checkpoint::OpenInitialWeights(job).status());
}

bool IsInside(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const auto [left, rest] = std::ranges::mismatch(folder, path);
  return left == folder.end() && rest != path.end();
}

void CheckTrace(const v1::JobSpec& job, const Findings& findings, spec::Problems& problems) {
  constexpr std::string_view kFile = "trace.file";
  if (!job.has_trace() || !problems.Sound({"name", "trace"})) return;
  const std::filesystem::path file = job.trace().file();
  const std::filesystem::path folder = file.parent_path();
  const std::string& checkpoints = job.checkpoint().directory();
  std::error_code error;
  const bool exists = std::filesystem::exists(file, error);
  if (const std::optional<std::string> input = InputAt(file, job, problems.file())) {
    problems.Error(kFile, absl::StrCat("would overwrite the job's input ", *input));
  } else if (file == checkpoints || std::filesystem::is_directory(file, error)) {
    problems.Error(kFile, absl::StrCat(file.string(), " is a folder; name a file"));
  } else if (IsInside(folder, checkpoints)) {
    problems.Error(kFile, "lies among the job's checkpoints; choose another folder");
  } else if (folder != checkpoints &&
             access((exists ? file : folder / "").c_str(), exists ? W_OK : W_OK | X_OK) != 0) {
    problems.Check(kFile,
                   absl::ErrnoToStatus(errno, absl::StrCat("cannot write to ", file.string())));
  }
  if (findings.checkpoint_step >= job.trace().step()) {
    problems.Warning("trace.step", absl::StrCat("nothing is recorded, because the job resumes "
                                                "after step ",
                                                *findings.checkpoint_step));
  }
}

}  // namespace

std::optional<std::string> InputAt(const std::string& path, const v1::JobSpec& job,
                                   const std::string& job_file) {
  std::vector<std::string> inputs = {job_file};
  for (const auto* sources : {&job.data().sources(), &job.data().validation_sources()}) {
    for (const v1::DataSource& source : *sources) {
      const absl::StatusOr<data::SourceFiles> files = data::FindSourceFiles(source.path());
      if (!files.ok()) continue;
      for (const std::string& file : files->paths) {
        inputs.insert(inputs.end(), {file, file + ".bin", file + ".idx"});
      }
    }
  }
  if (const std::string& tokenizer = job.data().tokenizer(); tokenizer.starts_with('/')) {
    inputs.insert(inputs.end(), {tokenizer, tokenizer + "/tokenizer.json"});
  }
  std::error_code error;
  if (job.model().has_init_from()) {
    // The files of a Hugging Face folder are often links to elsewhere.
    for (std::filesystem::recursive_directory_iterator entry(job.model().init_from(), error), end;
         !error && entry != end; entry.increment(error)) {
      if (entry.depth() > 0) entry.disable_recursion_pending();
      inputs.push_back(entry->path());
    }
  }
  for (const std::string& input : inputs) {
    if (std::filesystem::equivalent(input, path, error)) return input;
  }
  return std::nullopt;
}

Findings CheckFiles(const v1::JobSpec& job, spec::Problems& problems) {
  Findings findings;
  const std::unique_ptr<data::Corpus> corpus = OpenData(job, problems);
  std::optional<v1::CheckpointManifest> resumed;
  if (CheckDirectory(job, corpus.get(), resumed, problems) && !resumed) {
    CheckInitialWeights(job, problems);
  }
  if (resumed) findings.checkpoint_step = resumed->step();
  if (problems.error_count() == 0 && corpus != nullptr) {
    StreamPlan plan(job, *corpus);
    if (resumed) plan.Resume(*resumed);
    findings.data = plan.Use();
  }
  CheckTrace(job, findings, problems);
  return findings;
}

}  // namespace baton::preflight
