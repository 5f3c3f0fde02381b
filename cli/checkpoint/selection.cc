#include "cli/checkpoint/selection.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "checkpoint/directory.h"
#include "checkpoint/manifest.h"
#include "spec/job_file.h"

namespace baton::cli {
namespace {

using checkpoint::CheckpointId;

absl::StatusOr<Selection> InDirectory(const std::string& directory) {
  ASSIGN_OR_RETURN(const checkpoint::Saves saves,
                   checkpoint::ListSaves(directory, LocalFileSystem()));
  std::set<std::string> lineage;
  for (const CheckpointId& id : checkpoint::Lineage(saves)) lineage.insert(id.Path());
  Selection selection = {.root = directory};
  for (const CheckpointId& id : saves.whole) {
    selection.folders.push_back({id.Path(), id.attempt, id.step, !lineage.contains(id.Path())});
  }
  for (const CheckpointId& id : saves.partial) selection.unfinished.push_back(id.Path());
  return selection;
}

absl::StatusOr<Selection> InAttempt(const std::filesystem::path& attempt) {
  ASSIGN_OR_RETURN(Selection selection, InDirectory(attempt.parent_path()));
  selection.root = attempt;
  const auto elsewhere = [&](const std::filesystem::path& folder) {
    return folder.parent_path() != attempt;
  };
  std::erase_if(selection.folders, [&](const StepFolder& f) { return elsewhere(f.path); });
  std::erase_if(selection.unfinished, elsewhere);
  return selection;
}

// A copy may have any name, so only its manifest knows its step.
Selection Alone(const std::string& step_folder) {
  StepFolder folder = {.path = step_folder};
  if (const auto manifest = checkpoint::ReadManifest(step_folder); manifest.ok()) {
    folder.attempt = manifest->attempt();
    folder.step = manifest->step();
  }
  return {.root = step_folder, .folders = {folder}};
}

// Mistakes in other keys do not matter here.
absl::StatusOr<Selection> OfJob(const std::string& job_file) {
  spec::Problems problems(job_file);
  const v1::JobSpec job = spec::ReadJobFile(problems);
  if (problems.Sound({"checkpoint.directory"})) return InDirectory(job.checkpoint().directory());
  RETURN_IF_ERROR(problems.ToStatus());
  return absl::InvalidArgumentError(
      absl::StrCat(job_file, " has neither a name nor a checkpoint.directory"));
}

absl::StatusOr<Selection> Find(const std::string& given) {
  const absl::StatusOr<FileInfo> info = LocalFileSystem().Stat(given);
  if (absl::IsNotFound(info.status())) {
    return absl::InvalidArgumentError(absl::StrCat(
        given, " does not exist; name a checkpoint directory, a step folder or a job file"));
  }
  RETURN_IF_ERROR(info.status());
  std::error_code error;
  const std::filesystem::path path = std::filesystem::weakly_canonical(given, error);
  if (!info->is_directory) {
    return checkpoint::IsCheckpointFile(path.filename().string()) ? Alone(path.parent_path())
                                                                  : OfJob(given);
  }
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot find ", given));

  ASSIGN_OR_RETURN(const std::vector<std::string> names, LocalFileSystem().List(path));
  if (std::ranges::any_of(names, checkpoint::IsCheckpointFile)) return Alone(path);
  ASSIGN_OR_RETURN(Selection selection, InDirectory(path));
  const bool is_attempt = selection.folders.empty() && selection.unfinished.empty() &&
                          path.filename().string().starts_with("attempt-");
  return is_attempt ? InAttempt(path) : selection;
}

}  // namespace

absl::StatusOr<Selection> SelectCheckpoints(const std::string& path, std::optional<int64_t> step) {
  ASSIGN_OR_RETURN(Selection selection, Find(path));
  if (!step) return selection;

  std::set<int64_t> steps;
  for (const StepFolder& folder : selection.folders) {
    if (folder.step) steps.insert(*folder.step);
  }
  std::erase_if(selection.folders, [&](const StepFolder& f) { return f.step && f.step != step; });
  selection.unfinished.clear();
  if (!selection.folders.empty()) return selection;
  return absl::NotFoundError(absl::StrCat(selection.root, " holds no checkpoint of step ", *step,
                                          steps.empty() ? "" : "; its steps are ",
                                          absl::StrJoin(steps, ", ")));
}

}  // namespace baton::cli
