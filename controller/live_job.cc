#include "controller/live_job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/timestamps.h"
#include "metrics/totals.h"
#include "planner/describe.h"
#include "schedules/mesh.h"
#include "spec/names.h"
#include "spec/resolve.h"
#include "spec/version.h"

namespace baton::controller {
namespace {

void SetSpec(v1::JobSpec resolved, v1::JobRecord& record) {
  v1::Job& job = *record.mutable_job();
  const bool automatic = resolved.parallelism().automatic();
  record.set_automatic_layout(automatic);
  record.set_job_version(spec::kJobVersion);
  job.set_world_size(automatic ? 0 : schedules::WorldSize(resolved.parallelism()));
  job.set_total_steps(resolved.training().steps());
  job.set_priority(resolved.priority());
  *job.mutable_spec() = std::move(resolved);
}

std::string Ranks(size_t count) { return absl::StrCat(count, count == 1 ? " rank" : " ranks"); }

}  // namespace

v1::JobRecord LiveJob::NewRecord(int64_t number, std::string_view id, v1::JobSpec resolved,
                                 std::string_view checkpoint_directory, absl::Time now) {
  v1::JobRecord record;
  record.set_number(number);
  record.set_checkpoint_directory(checkpoint_directory);
  v1::Job& job = *record.mutable_job();
  job.set_id(id);
  job.set_name(resolved.name());
  job.set_state(v1::JOB_STATE_PENDING);
  *job.mutable_submit_time() = ToTimestamp(now);
  SetSpec(std::move(resolved), record);
  return record;
}

LiveJob::LiveJob(v1::JobRecord record, HistoryEnds history, const Policy& policy, absl::Time now)
    : policy_(policy), record_(std::move(record)), journal_(record_, policy, history) {
  if (record_->has_attempt()) attempt_.emplace(record_, now);
}

bool LiveJob::waiting() const {
  return !attempt_ &&
         (job().state() == v1::JOB_STATE_PENDING || job().state() == v1::JOB_STATE_RECOVERING);
}

bool LiveJob::Runs(const RankKey& rank, std::string_view worker_id) const {
  const auto& ranks = record_->attempt().ranks();
  return rank.job_id == job().id() && rank.attempt == job().attempt() && rank.rank >= 0 &&
         rank.rank < ranks.size() && ranks[rank.rank].worker_id() == worker_id &&
         !ranks[rank.rank].gone();
}

void LiveJob::Start(const Placement& placement, absl::Time now) {
  v1::Job& job = record_.ChangeJob();
  // A recovery lasts until the ranks have loaded the checkpoint.
  if (job.state() == v1::JOB_STATE_RECOVERING) {
    job.set_restarts(job.restarts() + 1);
  } else {
    job.set_state(v1::JOB_STATE_RUNNING);
    metrics::MarkProgress(job, now);
  }
  job.clear_pending_reason();
  job.set_attempt(std::max(job.attempt(), record_->unrecorded_attempt()) + 1);
  if (!job.has_start_time()) *job.mutable_start_time() = ToTimestamp(now);
  *job.mutable_spec() = spec::OnDevice(job.spec(), placement.device);

  v1::AttemptRecord& attempt = record_.ChangeAttempt();
  attempt.set_build(placement.build);
  attempt.set_history_after(std::min(journal_.complete_steps(), job.last_checkpoint().step()));
  job.clear_ranks();
  for (const Seat& seat : placement.seats) {
    v1::RankPlacement& place = *job.add_ranks();
    place.set_rank(job.ranks_size() - 1);
    place.set_worker(seat.worker_name);
    place.set_slot(seat.slot);
    v1::RankRecord& rank = *attempt.add_ranks();
    rank.set_worker_id(seat.worker_id);
    rank.set_node(seat.node);
  }
  attempt_.emplace(record_, now);
  journal_.AddEvent(
      v1::EVENT_KIND_LAUNCHED,
      absl::StrCat("launched attempt ", job.attempt(), " with ", Ranks(placement.seats.size()),
                   " on ", spec::EnumName(placement.device)),
      now);
  AdoptLayout(placement, now);
}

void LiveJob::AdoptLayout(const Placement& placement, absl::Time now) {
  v1::Job& job = record_.ChangeJob();
  const int full = job.spec().parallelism().data();
  const int before = job.has_layout() ? job.layout().data() : full;
  *job.mutable_layout() = placement.layout.value_or(job.spec().parallelism());
  const int data = job.layout().data();
  if (record_->automatic_layout()) {
    *job.mutable_spec()->mutable_parallelism() = job.layout();
    job.set_world_size(job.ranks_size());
    journal_.AddNotice(
        v1::EVENT_KIND_NOTICE,
        absl::StrCat("the automatic layout is ", planner::DescribeLayout(job.spec())), now);
  } else if (data != before) {
    journal_.AddNotice(v1::EVENT_KIND_RESIZED,
                       absl::StrCat(data < before ? "short of slots, so it shrank" : "it grew",
                                    " from data ", before, " to data ", data, " (",
                                    Ranks(job.ranks_size()), "), with the same global batch"),
                       now);
  }
}

void LiveJob::Displace(v1::EventKind kind, std::string_view reason, bool urgent) {
  attempt_->Stop(kind, reason, urgent);
  if (!job().stopping()) record_.ChangeJob().set_stopping(true);
}

void LiveJob::Relaunch(absl::Time now) {
  attempt_->Abandon(now);
  Settle(now);
}

void LiveJob::NoteAttempt(int attempt) {
  if (attempt > std::max(job().attempt(), record_->unrecorded_attempt())) {
    record_.Change().set_unrecorded_attempt(attempt);
  }
}

void LiveJob::Cancel(bool force, absl::Time now) {
  if (!attempt_) return End(v1::JOB_STATE_CANCELLED, now);
  record_.Change().set_cancel_requested(true);
  attempt_->Stop(v1::EVENT_KIND_ENDED, "it was cancelled");
  if (force) attempt_->Kill(now);
  Settle(now);
}

void LiveJob::Pause(absl::Time now) {
  if (!attempt_) return BecomePaused(now);
  record_.Change().set_pause_requested(true);
  Displace(v1::EVENT_KIND_NOTICE, "it was paused and resumed", /*urgent=*/false);
}

void LiveJob::Resume(std::optional<v1::JobSpec> spec, std::string_view event, absl::Time now) {
  Wake(now);
  journal_.AddNotice(v1::EVENT_KIND_RESUMED, event, now);
  if (!spec) return;
  *record_.Change().mutable_next_spec() = *std::move(spec);
  if (!attempt_) return AdoptNextSpec();
  Displace(v1::EVENT_KIND_NOTICE, "its settings changed", /*urgent=*/false);
}

void LiveJob::AdoptNextSpec() {
  if (!record_->has_next_spec()) return;
  v1::JobRecord& record = record_.Change();
  const std::string before = job().spec().parallelism().SerializeAsString();
  // The ranks may have passed the new last step before they heard of it.
  v1::Training& training = *record.mutable_next_spec()->mutable_training();
  if (!record.has_rollback()) {
    training.set_steps(std::max(training.steps(), job().last_checkpoint().step()));
  }
  SetSpec(record.next_spec(), record);
  record.clear_next_spec();
  // They would be taken for those of the new spec's recipe and interval.
  if (job().has_latest_metrics())
    record.mutable_job()->mutable_latest_metrics()->clear_fp8_errors();
  // A layout that was asked for is no resizing.
  if (job().spec().parallelism().SerializeAsString() != before)
    record.mutable_job()->clear_layout();
}

void LiveJob::RollBack(v1::Rollback rollback, std::string_view event, absl::Time now) {
  Wake(now);
  *record_.Change().mutable_rollback() = std::move(rollback);
  journal_.AddNotice(v1::EVENT_KIND_ROLLED_BACK, event, now);
  if (attempt_) Relaunch(now);
}

int64_t LiveJob::RequestSave() {
  record_.Change().set_save_request(record_->save_request() + 1);
  return record_->save_request();
}

void LiveJob::Apply(const v1::RankEvent& event, absl::Time now) {
  const int rank = event.id().rank();
  if (!attempt_->Accept(rank, event.sequence())) return;
  if (event.has_output()) return journal_.AddOutput(rank, event.output(), now);
  if (event.has_exit()) {
    ApplyExit(rank, event.exit(), now);
  } else {
    ApplyEngineEvent(rank, event.engine(), now);
  }
  Settle(now);
}

void LiveJob::LoseRank(int rank, std::string_view why, bool expected, absl::Time now) {
  attempt_->OnLost(rank, why, expected, now);
  Settle(now);
}

void LiveJob::RefuseRank(int rank, std::string_view error, absl::Time now) {
  v1::Failed failed;
  failed.set_error(error);
  failed.set_invalid_input(true);
  attempt_->OnFailed(rank, failed, now);
  attempt_->OnExit(rank, {}, now);
  Settle(now);
}

bool LiveJob::EnforceDeadlines(absl::Duration silence, absl::Time now) {
  const bool was_killing = record_->attempt().killing();
  attempt_->EnforceDeadlines(silence, now);
  Settle(now);
  return !attempt_ || record_->attempt().killing() != was_killing;
}

JobStore::Update LiveJob::Unsaved() const {
  return {&*record_, record_.changed(), &record_.changed_ranks(), &journal_.unsaved()};
}

void LiveJob::MarkSaved() {
  record_.MarkSaved();
  journal_.MarkSaved();
}

}  // namespace baton::controller
