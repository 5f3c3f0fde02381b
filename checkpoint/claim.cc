#include "checkpoint/claim.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "checkpoint/directory.h"
#include "checkpoint/manifest.h"
#include "checkpoint/pin.h"
#include "google/protobuf/json/json.h"

namespace baton::checkpoint {
namespace {

namespace json = google::protobuf::json;

std::string OwnerPath(const std::string& directory, int attempt) {
  return JoinPath(AttemptPath(directory, attempt), kOwnerFile);
}

absl::StatusOr<std::optional<v1::DirectoryOwner>> LiveOwner(const std::string& directory,
                                                            int attempt, FileSystem& files) {
  const std::string path = OwnerPath(directory, attempt);
  const absl::StatusOr<std::unique_ptr<FileLock>> lock = files.TryLock(path, LockMode::kShared);
  if (absl::IsNotFound(lock.status()) || (lock.ok() && *lock != nullptr)) return std::nullopt;
  RETURN_IF_ERROR(lock.status());

  const absl::StatusOr<std::string> text = files.ReadAll(path);
  if (absl::IsNotFound(text.status())) return std::nullopt;
  RETURN_IF_ERROR(text.status());
  // The lock says that it lives, whatever the file's version or state.
  v1::DirectoryOwner owner;
  json::ParseOptions options;
  options.ignore_unknown_fields = true;
  if (!json::JsonStringToMessage(*text, &owner, options).ok() || owner.description().empty()) {
    owner.set_description(absl::StrCat("the process that locks ", path));
  }
  return owner;
}

// The latest live attempt's owner, disregarding those that `claimant`, if any, takes over from.
absl::StatusOr<std::optional<v1::DirectoryOwner>> FindOwnerExcept(
    const std::string& directory, const v1::DirectoryOwner* claimant, FileSystem& files) {
  ASSIGN_OR_RETURN(const std::vector<int> attempts, ListAttempts(directory, files));
  for (auto attempt = attempts.rbegin(); attempt != attempts.rend(); ++attempt) {
    ASSIGN_OR_RETURN(auto owner, LiveOwner(directory, *attempt, files));
    if (!owner) continue;
    const bool yields = claimant != nullptr && owner->job_id() == claimant->job_id() &&
                        owner->launch() <= claimant->launch();
    if (!yields) return owner;
  }
  return std::nullopt;
}

absl::Status CheckNoOtherOwner(const std::string& directory, const v1::DirectoryOwner& claimant,
                               FileSystem& files) {
  ASSIGN_OR_RETURN(const auto owner, FindOwnerExcept(directory, &claimant, files));
  if (!owner) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the checkpoint directory ", directory, " is in use by ", owner->description(),
                   "; stop that job, or choose another checkpoint.directory"));
}

std::vector<CheckpointId> Expired(const Saves& saves, const Retention& retention) {
  if (retention.keep == 0) return {};
  std::vector<CheckpointId> whole = saves.whole;
  // The lineage's steps come first, each once. Other checkpoints fill the places that are left, so
  // that the disk never needs room for more than keep + 1.
  std::vector<CheckpointId> kept;
  for (const CheckpointId& id : Lineage(saves)) {
    const bool repeated = !kept.empty() && kept.back().step == id.step;
    if (!repeated && !retention.damaged.contains(id.Path())) kept.push_back(id);
  }
  for (auto id = whole.rbegin(); id != whole.rend() && std::ssize(kept) < retention.keep; ++id) {
    if (std::ranges::find(kept, *id) == kept.end()) kept.push_back(*id);
  }
  kept.resize(std::min<size_t>(kept.size(), retention.keep));
  std::erase_if(whole, [&](const CheckpointId& id) {
    return (retention.keep_every > 0 && id.step % retention.keep_every == 0) ||
           std::ranges::find(kept, id) != kept.end();
  });
  return whole;
}

class LockedClaim final : public DirectoryClaim {
 public:
  // Takes over the attempt's folder, which the caller has just created.
  LockedClaim(std::string directory, int attempt, bool created_directory, FileSystem& files)
      : directory_(std::move(directory)),
        attempt_(attempt),
        created_directory_(created_directory),
        files_(files) {}

  // Whatever cannot be removed now is litter that the next claim clears.
  ~LockedClaim() override {
    lock_.reset();
    if (const absl::StatusOr<Saves> saves = ListSaves(directory_, files_); saves.ok()) {
      ClearAttempt(attempt_, *saves).IgnoreError();
    }
    if (created_directory_) files_.Remove(directory_).IgnoreError();
  }

  // The file is locked before it has its name, so nobody sees it unlocked or half written.
  absl::Status Publish(const v1::DirectoryOwner& owner) {
    owner_ = owner;
    json::PrintOptions options;
    options.preserve_proto_field_names = true;
    std::string text;
    RETURN_IF_ERROR(json::MessageToJsonString(owner, &text, options));
    const std::string path = OwnerPath(directory_, attempt_);
    const std::string partial = absl::StrCat(path, kPartialSuffix);
    RETURN_IF_ERROR(files_.WriteAll(partial, text + "\n"));
    ASSIGN_OR_RETURN(lock_, files_.TryLock(partial, LockMode::kExclusive));
    if (lock_ == nullptr) return absl::UnavailableError(absl::StrCat("cannot lock ", partial));
    RETURN_IF_ERROR(files_.Rename(partial, path));
    return files_.SyncDirectory(directory_);
  }

  absl::Status ClearDeadAttempts() {
    ASSIGN_OR_RETURN(const std::vector<int> attempts, ListAttempts(directory_, files_));
    std::vector<int> dead;
    for (const int attempt : attempts) {
      if (attempt >= attempt_) break;
      ASSIGN_OR_RETURN(const auto owner, LiveOwner(directory_, attempt, files_));
      if (!owner) dead.push_back(attempt);
    }
    // Listed only now, so that a save which was committed meanwhile is not taken for abandoned.
    ASSIGN_OR_RETURN(const Saves saves, ListSaves(directory_, files_));
    absl::Status status;
    for (const int attempt : dead) status.Update(ClearAttempt(attempt, saves));
    return status;
  }

  int attempt() const override { return attempt_; }

  absl::Status CheckCurrent() override {
    ASSIGN_OR_RETURN(const std::vector<int> attempts, ListAttempts(directory_, files_));
    ASSIGN_OR_RETURN(const Saves saves, ListSaves(directory_, files_));
    bool replaced = !saves.whole.empty() && saves.whole.back().attempt > attempt_;
    for (const int attempt : attempts) {
      if (replaced || attempt <= attempt_) continue;
      // Any other is only a claim that is about to give way.
      ASSIGN_OR_RETURN(const auto owner, LiveOwner(directory_, attempt, files_));
      replaced = owner && owner->job_id() == owner_.job_id() && owner->launch() >= owner_.launch();
    }
    if (!replaced) return absl::OkStatus();
    return absl::AbortedError(absl::StrCat("a later attempt has taken over ", directory_));
  }

  absl::Status Discard(int64_t step) override {
    const CheckpointId id = {directory_, attempt_, step};
    return files_.Exists(JoinPath(id.Path(), kManifestFile)) ? RemoveCheckpoint(id)
                                                             : RemoveSaveFiles(id);
  }

  absl::Status Prune(const Retention& retention) override {
    ASSIGN_OR_RETURN(Saves saves, ListSaves(directory_, files_));
    std::erase_if(saves.whole, [&](const CheckpointId& id) { return id.attempt > attempt_; });
    absl::Status status;
    // Only a checkpoint that this attempt wrote is known to be good enough to replace others.
    if (!saves.whole.empty() && saves.whole.back().attempt == attempt_) {
      status.Update(MarkAbandoned(saves));
      for (const CheckpointId& id : Expired(saves, retention)) status.Update(RemoveCheckpoint(id));
      for (const CheckpointId& id : saves.partial) {
        if (id.attempt == attempt_ && id.step < saves.whole.back().step) {
          status.Update(RemoveSaveFiles(id));
        }
      }
    }
    status.Update(ClearDeadAttempts());
    return status;
  }

 private:
  // A link leads to somebody else's files.
  bool IsRealFolder(const std::string& path) {
    const absl::StatusOr<FileInfo> info = files_.Stat(path);
    return info.ok() && info->is_directory && !info->is_link;
  }
  bool IsRemovable(const CheckpointId& id) {
    return IsRealFolder(AttemptPath(directory_, id.attempt)) && IsRealFolder(id.Path());
  }

  absl::Status RemoveIfPresent(const std::string& path) {
    const absl::Status status = files_.Remove(path);
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

  // Until it is marked, only a later attempt's checkpoint of an earlier step shows that one was
  // abandoned, and that may be pruned first.
  absl::Status MarkAbandoned(const Saves& saves) {
    const std::vector<CheckpointId> lineage = Lineage(saves);
    for (const CheckpointId& id : saves.whole) {
      if (std::ranges::count(lineage, id) > 0 ||
          std::ranges::count(saves.marked_abandoned, id) > 0 || !IsRemovable(id)) {
        continue;
      }
      RETURN_IF_ERROR(files_.WriteAll(JoinPath(id.Path(), kAbandonedFile), ""));
      RETURN_IF_ERROR(files_.SyncDirectory(id.Path()));
    }
    return absl::OkStatus();
  }

  absl::Status RemoveCheckpoint(const CheckpointId& id) {
    if (!IsRemovable(id)) return absl::OkStatus();
    const std::string manifest = JoinPath(id.Path(), kManifestFile);
    ASSIGN_OR_RETURN(std::unique_ptr<FileLock> lock,
                     files_.TryLock(manifest, LockMode::kExclusive));
    if (lock == nullptr || IsPinned(id.Path(), files_)) return absl::OkStatus();
    RETURN_IF_ERROR(files_.Remove(manifest));
    // NFS keeps a removed file in its folder for as long as it is open.
    lock.reset();
    RETURN_IF_ERROR(files_.SyncDirectory(id.Path()));
    return RemoveSaveFiles(id);
  }

  absl::Status RemoveSaveFiles(const CheckpointId& id) {
    if (!IsRemovable(id)) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.List(id.Path()));
    for (const std::string& name : names) {
      if (IsCheckpointFile(name)) RETURN_IF_ERROR(RemoveIfPresent(JoinPath(id.Path(), name)));
    }
    if (!std::ranges::all_of(names, IsCheckpointFile)) return absl::OkStatus();
    return RemoveIfPresent(id.Path());
  }

  // Removes all of an ended attempt but its checkpoints.
  absl::Status ClearAttempt(int attempt, const Saves& saves) {
    const std::string folder = AttemptPath(directory_, attempt);
    if (!IsRealFolder(folder)) return absl::OkStatus();
    for (const CheckpointId& id : saves.partial) {
      if (id.attempt == attempt) RETURN_IF_ERROR(RemoveSaveFiles(id));
    }
    const std::string owner = OwnerPath(directory_, attempt);
    RETURN_IF_ERROR(RemoveIfPresent(owner));
    RETURN_IF_ERROR(RemoveIfPresent(absl::StrCat(owner, kPartialSuffix)));
    ASSIGN_OR_RETURN(const std::vector<std::string> left, files_.List(folder));
    return left.empty() ? RemoveIfPresent(folder) : absl::OkStatus();
  }

  const std::string directory_;
  const int attempt_;
  const bool created_directory_;
  FileSystem& files_;
  v1::DirectoryOwner owner_;
  std::unique_ptr<FileLock> lock_;
};

// No lock on the whole directory, as a frozen process would hold it for ever. Instead each claimant
// publishes itself and then looks for others, so of two at once, at least one sees the other.
absl::StatusOr<std::unique_ptr<DirectoryClaim>> TryClaim(const std::string& directory,
                                                         const v1::DirectoryOwner& owner,
                                                         FileSystem& files) {
  const bool existed = files.Exists(directory);
  RETURN_IF_ERROR(files.CreateDirectories(directory));
  ASSIGN_OR_RETURN(const std::vector<int> attempts, ListAttempts(directory, files));
  const int attempt = attempts.empty() ? 1 : attempts.back() + 1;
  RETURN_IF_ERROR(files.CreateDirectory(AttemptPath(directory, attempt)));
  auto claim = std::make_unique<LockedClaim>(directory, attempt, !existed, files);
  RETURN_IF_ERROR(claim->Publish(owner));
  RETURN_IF_ERROR(CheckNoOtherOwner(directory, owner, files));
  // Litter must not keep a job from starting, and Prune will report it.
  claim->ClearDeadAttempts().IgnoreError();
  return claim;
}

}  // namespace

absl::StatusOr<std::unique_ptr<DirectoryClaim>> Claim(const std::string& directory,
                                                      std::string_view job_id,
                                                      std::string_view description,
                                                      FileSystem& files, int launch) {
  v1::DirectoryOwner owner;
  owner.set_launch(launch);
  owner.set_format_version(kFormatVersion);
  owner.set_job_id(job_id);
  owner.set_description(description);

  constexpr int kTries = 10;
  absl::BitGen random;
  for (int tries = 1;; ++tries) {
    RETURN_IF_ERROR(CheckNoOtherOwner(directory, owner, files));
    absl::StatusOr<std::unique_ptr<DirectoryClaim>> claim = TryClaim(directory, owner, files);
    if (absl::IsResourceExhausted(claim.status()) && tries == 1) {
      // A dead attempt's unfinished save may be what fills the disk. This stand-in owns nothing.
      LockedClaim(directory, std::numeric_limits<int>::max(), /*created_directory=*/false, files)
          .ClearDeadAttempts()
          .IgnoreError();
      continue;
    }
    const bool collided = absl::IsAlreadyExists(claim.status()) ||
                          absl::IsNotFound(claim.status()) ||
                          absl::IsFailedPrecondition(claim.status());
    if (!collided || tries == kTries) return claim;
    absl::SleepFor(absl::Milliseconds(absl::Uniform(random, 0, 20 * tries)));
  }
}

absl::StatusOr<std::optional<v1::DirectoryOwner>> FindOwner(const std::string& directory,
                                                            FileSystem& files) {
  return FindOwnerExcept(directory, nullptr, files);
}

}  // namespace baton::checkpoint
