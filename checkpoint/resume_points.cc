#include "checkpoint/resume_points.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace baton::checkpoint {

ResumePoints::ResumePoints(v1::Checkpointing settings, std::vector<CheckpointId> candidates,
                           FileSystem& files)
    : settings_(std::move(settings)), candidates_(std::move(candidates)), files_(&files) {}

absl::StatusOr<ResumePoints> ResumePoints::List(const v1::Checkpointing& settings,
                                                FileSystem& files) {
  ASSIGN_OR_RETURN(const Saves saves, ListSaves(settings.directory(), files));
  return ResumePoints(settings, Lineage(saves), files);
}

absl::Status ResumePoints::KeepOnly(int64_t step) {
  std::erase_if(candidates_, [&](const CheckpointId& id) { return id.step != step; });
  next_ = 0;
  damaged_.clear();
  if (!candidates_.empty()) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat(settings_.directory(), " holds no checkpoint of step ", step));
}

absl::StatusOr<std::unique_ptr<Reader>> ResumePoints::Next() {
  while (next_ < candidates_.size()) {
    absl::StatusOr<std::unique_ptr<Reader>> reader =
        Reader::Open(candidates_[next_++].Path(), *files_);
    absl::Status status = reader.ok()
                              ? (*reader)->CheckFiles(!LeavesOutOptimizer(settings_, **reader))
                              : reader.status();
    if (status.ok()) return reader;
    // A newer format or unreachable storage is no reason to give up steps.
    if (!absl::IsDataLoss(status) && !absl::IsNotFound(status)) return status;
    Reject(status);
  }
  if (damaged_.empty()) return nullptr;
  std::string message;
  for (const Damage& damage : damaged_) absl::StrAppend(&message, damage.reason, "\n");
  return absl::DataLossError(absl::StrCat(message, "no whole checkpoint is left to use in ",
                                          settings_.directory(),
                                          "; restore one, or choose another directory"));
}

void ResumePoints::Reject(const absl::Status& damage) {
  damaged_.push_back({candidates_[next_ - 1].Path(), std::string(damage.message())});
}

bool LeavesOutOptimizer(const v1::Checkpointing& settings, const Reader& reader) {
  return !settings.load_optimizer() &&
         (reader.manifest().job().checkpoint().load_optimizer() ||
          absl::IsNotFound(reader.CheckFiles(/*with_optimizer=*/true)));
}

bool LeavesOutSchedule(const v1::Checkpointing& settings, const Reader& reader) {
  return !settings.load_schedule() && reader.manifest().job().checkpoint().load_schedule();
}

}  // namespace baton::checkpoint
