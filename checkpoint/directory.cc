#include "checkpoint/directory.h"

#include <algorithm>
#include <limits>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"

namespace baton::checkpoint {
namespace {

using Namer = absl::FunctionRef<std::string(int64_t)>;

std::string AttemptName(int64_t attempt) { return absl::StrFormat("attempt-%04d", attempt); }
std::string StepName(int64_t step) { return absl::StrFormat("step-%08d", step); }

// The number for which `namer` gives exactly `name`. Anything else is not Baton's.
std::optional<int64_t> NumberIn(std::string_view name, Namer namer) {
  const std::string_view digits = name.substr(name.find('-') + 1);
  int64_t number = 0;
  if (!absl::SimpleAtoi(digits.substr(0, digits.find('.')), &number)) return std::nullopt;
  if (number < 0 || namer(number) != name) return std::nullopt;
  return number;
}

absl::StatusOr<std::vector<int64_t>> ListNumbers(const std::string& directory, Namer namer,
                                                 FileSystem& files) {
  std::vector<int64_t> numbers;
  const absl::StatusOr<std::vector<std::string>> names = files.List(directory);
  if (absl::IsNotFound(names.status())) return numbers;
  RETURN_IF_ERROR(names.status());
  for (const std::string& name : *names) {
    if (const std::optional<int64_t> number = NumberIn(name, namer)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace

std::string ModelFile(int rank) { return absl::StrFormat("model-%05d.safetensors", rank); }
std::string OptimizerFile(int rank) { return absl::StrFormat("optimizer-%05d.safetensors", rank); }

bool IsCheckpointFile(std::string_view name) {
  return absl::StripSuffix(name, kPartialSuffix) == kManifestFile || name == kHistoryFile ||
         name == kAbandonedFile || NumberIn(name, ModelFile) || NumberIn(name, OptimizerFile);
}

std::string AttemptPath(std::string_view directory, int attempt) {
  return JoinPath(directory, AttemptName(attempt));
}

std::string CheckpointId::Path() const {
  return JoinPath(AttemptPath(directory, attempt), StepName(step));
}

absl::StatusOr<std::vector<int>> ListAttempts(const std::string& directory, FileSystem& files) {
  ASSIGN_OR_RETURN(std::vector<int64_t> numbers, ListNumbers(directory, AttemptName, files));
  std::erase_if(numbers, [](int64_t number) { return number >= std::numeric_limits<int>::max(); });
  return std::vector<int>(numbers.begin(), numbers.end());
}

absl::StatusOr<Saves> ListSaves(const std::string& directory, FileSystem& files) {
  Saves saves;
  ASSIGN_OR_RETURN(const std::vector<int> attempts, ListAttempts(directory, files));
  for (const int attempt : attempts) {
    ASSIGN_OR_RETURN(const std::vector<int64_t> steps,
                     ListNumbers(AttemptPath(directory, attempt), StepName, files));
    for (const int64_t step : steps) {
      const CheckpointId id{directory, attempt, step};
      // Any other error must not make a checkpoint look like litter.
      absl::Status found = files.Stat(JoinPath(id.Path(), kManifestFile)).status();
      if (!found.ok() && !absl::IsNotFound(found)) return found;
      (found.ok() ? saves.whole : saves.partial).push_back(id);
      if (found.ok() && files.Exists(JoinPath(id.Path(), kAbandonedFile))) {
        saves.marked_abandoned.push_back(id);
      }
    }
  }
  return saves;
}

std::vector<CheckpointId> Lineage(const Saves& saves) {
  std::vector<CheckpointId> lineage;
  for (auto id = saves.whole.rbegin(); id != saves.whole.rend(); ++id) {
    const bool marked = std::ranges::count(saves.marked_abandoned, *id) > 0;
    if (lineage.empty() || (!marked && id->step <= lineage.back().step)) lineage.push_back(*id);
  }
  return lineage;
}

absl::StatusOr<std::unique_ptr<FileLock>> HoldCheckpoint(const std::string& step_folder,
                                                         FileSystem& files) {
  // Pruning removes the manifest under an exclusive lock, so one that is still there under this
  // lock stays, with its shards.
  const std::string manifest = JoinPath(step_folder, kManifestFile);
  ASSIGN_OR_RETURN(std::unique_ptr<FileLock> lock, files.TryLock(manifest, LockMode::kShared));
  if (lock == nullptr) return absl::NotFoundError(absl::StrCat(step_folder, " is being pruned"));
  RETURN_IF_ERROR(files.Stat(manifest).status());
  return lock;
}

absl::StatusOr<std::optional<std::string>> FindLatest(const std::string& directory,
                                                      FileSystem& files) {
  ASSIGN_OR_RETURN(const Saves saves, ListSaves(directory, files));
  if (saves.whole.empty()) return std::nullopt;
  return saves.whole.back().Path();
}

absl::StatusOr<std::string> FindCheckpoint(const std::string& path, FileSystem& files) {
  RETURN_IF_ERROR(files.Stat(path).status());
  if (files.Exists(JoinPath(path, kManifestFile))) return path;
  ASSIGN_OR_RETURN(const std::optional<std::string> latest, FindLatest(path, files));
  if (latest) return *latest;
  return absl::NotFoundError(absl::StrCat(path, " holds no checkpoint: there is no ", kManifestFile,
                                          " in it or in an attempt-*/step-* folder below it"));
}

}  // namespace baton::checkpoint
