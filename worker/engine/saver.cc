#include "worker/engine/saver.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/activity.h"
#include "base/status_macros.h"
#include "checkpoint/directory.h"
#include "checkpoint/writer.h"
#include "worker/engine/full_disk.h"

namespace baton::engine {
namespace {

constexpr int kMostKeptSteps = 1000;

}  // namespace

Saver::Saver(const v1::RankAssignment& assignment, StartPoint& start, comm::Rendezvous rendezvous,
             const optimizer::ShardedAdamW& optimizer, WorkerLink& link, Heart& heart)
    : assignment_(assignment),
      settings_(assignment.spec().checkpoint()),
      retention_{settings_.keep(), settings_.keep_every(), start.damaged},
      optimizer_(optimizer),
      link_(link),
      heart_(heart),
      history_(start.history),
      rendezvous_(std::move(rendezvous)),
      claim_(std::move(start.claim)),
      state_(optimizer),
      last_end_(absl::Now()) {}

void Saver::Record(const v1::StepMetrics& step) {
  if (leads()) history_.Add(step);
}

bool Saver::Busy() const {
  return background_.valid() &&
         background_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

bool Saver::Wanted() const {
  if (!leads() || Busy()) return false;
  const absl::Duration interval = absl::Seconds(settings_.interval_seconds());
  return link_.save_request() > request_ ||
         (interval > absl::ZeroDuration() && absl::Now() - last_end_ >= interval);
}

absl::Status Saver::Check() { return Busy() ? absl::OkStatus() : Finish(); }

absl::Status Saver::Finish() { return background_.valid() ? background_.get() : absl::OkStatus(); }

void Saver::Release() {
  if (!Busy()) claim_.reset();
}

absl::Status Saver::Save(v1::CheckpointManifest progress, Kind kind) {
  const absl::Time start = absl::Now();
  RETURN_IF_ERROR(Finish());
  progress.set_optimizer_steps(optimizer_.updates());
  request_ = link_.save_request();

  const bool in_background = kind == Kind::kRoutine && settings_.background();
  Task task = {std::move(progress), history_.Snapshot(), kind,
               in_background ? state_.Copy() : state_.View(), start};
  if (!in_background) return Run(task);
  task.pause = absl::Now() - start;
  background_ = std::async(std::launch::async, &Saver::Run, this, std::move(task));
  return absl::OkStatus();
}

absl::Status Saver::Run(const Task& task) {
  const Activity::Scope scope(heart_.saving());
  const checkpoint::CheckpointId id = {settings_.directory(), task.manifest.attempt(),
                                       task.manifest.step()};
  heart_.SetSaving(id.step);
  absl::Status status = Write(id, task);
  if (!status.ok()) ReportFailure(id.step, status);
  if (task.kind == Kind::kEssential)
    status = RetryUntilRoom(status, [&] { return Write(id, task); });
  if (status.ok() && leads()) ReportSaved(id, task);
  heart_.SetSaving(std::nullopt);
  last_end_ = absl::Now();
  if (task.kind == Kind::kRoutine && !absl::IsAborted(status)) return absl::OkStatus();
  if (status.ok()) return status;
  // Whatever else went wrong, another node or another try may fare better.
  return {absl::IsAborted(status) ? status.code() : absl::StatusCode::kUnavailable,
          absl::StrCat("saving the checkpoint of step ", id.step, ": ", status.message())};
}

absl::Status Saver::Write(const checkpoint::CheckpointId& id, const Task& task) {
  Activity::Current().Begin(absl::StrCat("writing its shards to ", id.Path()));
  const absl::StatusOr<v1::RankShards> own =
      checkpoint::WriteShards(id, assignment_.rank(), task.slices);
  const auto commit = [&](const std::vector<std::string>& messages) -> absl::Status {
    Activity::Current().Begin(absl::StrCat("committing ", id.Path()));
    std::vector<v1::RankShards> shards;
    for (const std::string& bytes : messages) {
      if (!shards.emplace_back().ParseFromString(bytes)) {
        return absl::InternalError("a rank's list of shards arrived damaged");
      }
    }
    RETURN_IF_ERROR(claim_->CheckCurrent());
    return checkpoint::Commit(id, task.manifest, shards, *task.history);
  };
  absl::Status status = rendezvous_.Agree(own.status());
  if (status.ok()) {
    const std::vector<std::string> messages = rendezvous_.Gather(own->SerializeAsString());
    if (leads()) status = commit(messages);
  }
  // No rank tries again before the folder is clear. What cannot be removed now, pruning will be.
  if (leads() && !status.ok()) claim_->Discard(id.step).IgnoreError();
  // Once another rank has heard that the job is over, this one may be killed before it tidies up.
  if (absl::IsAborted(status)) claim_.reset();
  return rendezvous_.Agree(status);
}

void Saver::ReportSaved(const checkpoint::CheckpointId& id, const Task& task) {
  const absl::Duration elapsed = absl::Now() - task.start;
  Activity::Current().Begin("pruning old checkpoints");
  const absl::Status pruned = claim_->Prune(retention_);
  v1::EngineEvent event;
  v1::CheckpointSaved& saved = *event.mutable_checkpoint_saved();
  saved.set_step(id.step);
  saved.set_path(id.Path());
  saved.set_request(request_);
  for (const int64_t step : KeptSteps()) saved.add_kept_steps(step);
  saved.set_pause_seconds(absl::ToDoubleSeconds(std::min(task.pause, elapsed)));
  saved.set_seconds(absl::ToDoubleSeconds(elapsed));
  link_.Send(event);
  if (pruned.ok()) return;
  event.mutable_notice()->set_text(
      absl::StrCat("old checkpoints were not removed: ", pruned.message()));
  link_.Send(event);
}

void Saver::ReportFailure(int64_t step, const absl::Status& failure) {
  if (!leads()) return;
  v1::EngineEvent event;
  event.mutable_checkpoint_failed()->set_step(step);
  event.mutable_checkpoint_failed()->set_error(failure.message());
  event.mutable_checkpoint_failed()->set_request(request_);
  link_.Send(event);
}

std::vector<int64_t> Saver::KeptSteps() const {
  std::vector<int64_t> steps;
  const auto saves = checkpoint::ListSaves(settings_.directory(), LocalFileSystem());
  if (!saves.ok()) return steps;
  for (const checkpoint::CheckpointId& id : checkpoint::Lineage(*saves)) {
    if (std::ssize(steps) == kMostKeptSteps) break;
    if (retention_.damaged.contains(id.Path())) continue;
    if (steps.empty() || steps.back() != id.step) steps.push_back(id.step);
  }
  std::ranges::reverse(steps);
  return steps;
}

}  // namespace baton::engine
