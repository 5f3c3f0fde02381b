#include "controller/live_job.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "planner/describe.h"
#include "schedules/mesh.h"
#include "spec/names.h"
#include "spec/resolve.h"

namespace baton::controller {
namespace {

constexpr int kMaxNotices = 100;

void SetTime(google::protobuf::Timestamp* stamp, absl::Time time) {
  const timespec parts = absl::ToTimespec(time);
  stamp->set_seconds(parts.tv_sec);
  stamp->set_nanos(parts.tv_nsec);
}

}  // namespace

LiveJob::LiveJob(int64_t number, std::string_view id, v1::JobSpec resolved,
                 std::string_view checkpoint_directory, absl::Time now) {
  record_.set_number(number);
  record_.set_checkpoint_directory(checkpoint_directory);
  v1::Job& job = mutable_job();
  job.set_id(id);
  job.set_name(resolved.name());
  job.set_state(v1::JOB_STATE_PENDING);
  job.set_total_steps(resolved.training().steps());
  record_.set_automatic_layout(resolved.parallelism().automatic());
  if (!record_.automatic_layout()) job.set_world_size(schedules::WorldSize(resolved.parallelism()));
  SetTime(job.mutable_submit_time(), now);
  *job.mutable_spec() = std::move(resolved);
}

LiveJob::LiveJob(v1::JobRecord record, const std::optional<v1::StepMetrics>& newest, absl::Time now)
    : record_(std::move(record)), record_saved_(true) {
  if (newest) ShowStep(*newest);
  if (record_.has_attempt()) StartClock(now);
}

bool LiveJob::Runs(const agent::RankKey& rank, std::string_view worker_id) const {
  const auto& ranks = record_.attempt().ranks();
  return rank == Key(rank.rank) && rank.rank >= 0 && rank.rank < ranks.size() &&
         ranks[rank.rank].worker_id() == worker_id && !ranks[rank.rank].gone();
}

bool LiveJob::wants_stop() const {
  return record_.cancel_requested() || !record_.attempt().evicted_by().empty();
}

void LiveJob::Start(const Placement& placement, absl::Time now) {
  v1::Job& job = mutable_job();
  job.set_state(v1::JOB_STATE_RUNNING);
  job.clear_pending_reason();
  job.set_attempt(job.attempt() + 1);
  *job.mutable_spec() = spec::OnDevice(job.spec(), placement.device);
  if (placement.layout) {
    *job.mutable_spec()->mutable_parallelism() = *placement.layout;
    AddNotice(absl::StrCat("the automatic layout is ", planner::DescribeLayout(job.spec())), now);
  }
  job.set_world_size(std::ssize(placement.seats));
  if (!job.has_start_time()) SetTime(job.mutable_start_time(), now);
  for (const Seat& seat : placement.seats) {
    v1::RankPlacement& rank = *job.add_ranks();
    rank.set_rank(job.ranks_size() - 1);
    rank.set_worker(seat.worker_name);
    rank.set_slot(seat.slot);
    ChangeAttempt().add_ranks()->set_worker_id(seat.worker_id);
  }
  launch_saved_ = false;
  LOG(INFO) << "Job " << job.name() << " starts on " << spec::EnumName(placement.device)
            << "; ranks: " << job.world_size() << ", attempt: " << job.attempt();
}

void LiveJob::Refuse(std::string_view error, absl::Time now) {
  mutable_job().mutable_error()->set_message(error);
  mutable_job().mutable_error()->set_invalid_input(true);
  End(v1::JOB_STATE_FAILED, now);
}

void LiveJob::Cancel(bool force, absl::Time now) {
  if (HasEnded(job())) return;
  record_.set_cancel_requested(true);
  if (!record_.has_attempt()) return End(v1::JOB_STATE_CANCELLED, now);
  record_saved_ = false;
  mutable_job().set_stopping(true);
  if (force) Kill();
}

void LiveJob::Evict(std::string_view worker_name) {
  if (!record_.attempt().evicted_by().empty()) return;
  ChangeAttempt().set_evicted_by(worker_name);
  mutable_job().set_stopping(true);
}

void LiveJob::Kill() {
  ChangeAttempt().set_killing(true);
  mutable_job().set_stopping(true);
  kill_time_ = absl::InfiniteFuture();
}

void LiveJob::Apply(const v1::RankEvent& event, absl::Time now) {
  const int rank = event.id().rank();
  v1::RankRecord& state = *record_.mutable_attempt()->mutable_ranks(rank);
  if (event.sequence() <= state.sequence()) return;
  state.set_sequence(event.sequence());
  if (event.has_exit()) return ApplyExit(rank, event.exit(), now);
  ApplyEngineEvent(rank, event.engine(), now);
}

void LiveJob::LoseRank(int rank, std::string_view why, absl::Time now) {
  const v1::AttemptRecord& attempt = record_.attempt();
  if (attempt.evicted_by() == job().ranks(rank).worker()) {
    // It said that it would go.
    Kill();
  } else if (!attempt.ranks(rank).finished() && !(attempt.killing() && wants_stop())) {
    Blame(ErrorOf(rank, why));
  }
  MarkGone(rank, now);
}

JobStore::Update LiveJob::Unsaved() const {
  return {record_.number(), record_saved_ ? nullptr : &record_, &unsaved_steps_};
}

void LiveJob::MarkSaved() {
  record_saved_ = true;
  launch_saved_ = true;
  unsaved_steps_ = {};
}

v1::AttemptRecord& LiveJob::ChangeAttempt() {
  record_saved_ = false;
  return *record_.mutable_attempt();
}

void LiveJob::ApplyEngineEvent(int rank, const v1::EngineEvent& event, absl::Time now) {
  switch (event.event_case()) {
    case v1::EngineEvent::kRendezvous:
      *ChangeAttempt().mutable_rendezvous() = event.rendezvous();
      break;
    case v1::EngineEvent::kStarted:
      ApplyStart(event.started());
      break;
    case v1::EngineEvent::kHistory:
      for (const v1::StepMetrics& step : event.history().steps()) ApplyStep(step);
      record_saved_ = false;
      break;
    case v1::EngineEvent::kStep:
      ApplyStep(event.step());
      break;
    case v1::EngineEvent::kCheckpointSaved:
      *mutable_job().mutable_last_checkpoint() = event.checkpoint_saved();
      record_saved_ = false;
      break;
    case v1::EngineEvent::kNotice:
      AddNotice(event.notice().text(), now);
      break;
    case v1::EngineEvent::kFinished:
      ChangeAttempt().mutable_ranks(rank)->set_finished(true);
      if (event.finished().stopped()) ChangeAttempt().set_stopped(true);
      StartClock(now);
      break;
    case v1::EngineEvent::kFailed:
      ApplyFailure(rank, event.failed(), now);
      break;
    case v1::EngineEvent::kHeartbeat:
    case v1::EngineEvent::kCheckpointFailed:
    case v1::EngineEvent::EVENT_NOT_SET:
      break;
  }
}

void LiveJob::ApplyStart(const v1::Started& started) {
  record_saved_ = false;
  v1::Job& job = mutable_job();
  job.set_step(started.step());
  *job.mutable_runtime() = started.runtime();
  job.set_resumed_from(started.resumed_from());
  job.set_resumed_step(started.step());
  job.clear_latest_metrics();
  job.clear_latest_validation();
  job.clear_last_checkpoint();
  if (!started.resumed_from().empty()) {
    job.mutable_last_checkpoint()->set_step(started.step());
    job.mutable_last_checkpoint()->set_path(started.resumed_from());
  }
  std::erase_if(unsaved_steps_.steps,
                [&](const v1::StepMetrics& step) { return step.step() > started.step(); });
  unsaved_steps_.drop_after =
      std::min(unsaved_steps_.drop_after.value_or(started.step()), started.step());
}

void LiveJob::ApplyStep(const v1::StepMetrics& step) {
  ShowStep(step);
  unsaved_steps_.steps.emplace_back(step).clear_expert_load();
  if (step.has_validation_loss()) record_saved_ = false;
}

void LiveJob::ShowStep(const v1::StepMetrics& step) {
  v1::Job& job = mutable_job();
  // After the controller restarts, a worker may repeat steps that are stored already.
  if (step.step() < job.latest_metrics().step()) return;
  job.set_step(std::max(job.step(), step.step()));
  *job.mutable_latest_metrics() = step;
  if (step.has_validation_loss()) {
    job.mutable_latest_validation()->set_step(step.step());
    job.mutable_latest_validation()->set_loss(step.validation_loss());
  }
}

void LiveJob::ApplyFailure(int rank, const v1::Failed& failed, absl::Time now) {
  v1::AttemptRecord& attempt = ChangeAttempt();
  attempt.mutable_ranks(rank)->set_failed(true);
  v1::JobError error = ErrorOf(rank, failed.error());
  error.set_invalid_input(failed.invalid_input());
  if (!failed.communication()) return Blame(std::move(error));
  // Killing the others now could silence the one that knows what went wrong.
  if (!attempt.has_symptom()) *attempt.mutable_symptom() = std::move(error);
  mutable_job().set_stopping(true);
  StartClock(now);
}

void LiveJob::ApplyExit(int rank, const v1::RankExit& exit, absl::Time now) {
  const v1::RankRecord& state = record_.attempt().ranks(rank);
  if (state.finished()) {
    if (!exit.clean()) {
      AddNotice(absl::StrCat("rank ", rank, " finished, but then ", exit.description()), now);
    }
  } else if (exit.killed() && (wants_kill() || wants_stop())) {
    // The others cannot finish without it.
    Kill();
  } else if (!state.failed()) {
    v1::JobError error = ErrorOf(rank, absl::StrCat("baton-engine ", exit.description(),
                                                    exit.clean() ? " before it finished" : ""));
    error.set_log_tail(exit.log_tail());
    Blame(std::move(error));
  }
  MarkGone(rank, now);
}

v1::JobError LiveJob::ErrorOf(int rank, std::string_view message) const {
  v1::JobError error;
  error.set_message(message);
  error.set_rank(rank);
  error.set_worker(job().ranks(rank).worker());
  return error;
}

void LiveJob::Blame(v1::JobError cause) {
  if (!record_.attempt().has_cause()) *ChangeAttempt().mutable_cause() = std::move(cause);
  Kill();
}

void LiveJob::MarkGone(int rank, absl::Time now) {
  ChangeAttempt().mutable_ranks(rank)->set_gone(true);
  if (std::ranges::all_of(record_.attempt().ranks(), &v1::RankRecord::gone)) ConcludeAttempt(now);
}

bool LiveJob::AllFinished() const {
  return std::ranges::all_of(record_.attempt().ranks(), &v1::RankRecord::finished);
}

void LiveJob::StartClock(absl::Time now) {
  if (wants_kill()) return;
  if (record_.attempt().has_symptom()) kill_time_ = std::min(kill_time_, now + kRootCauseWait);
  if (AllFinished()) kill_time_ = now + kExitWait;
}

void LiveJob::ConcludeAttempt(absl::Time now) {
  const bool finished = AllFinished();
  const v1::AttemptRecord attempt = std::move(*record_.mutable_attempt());
  record_.clear_attempt();
  kill_time_ = absl::InfiniteFuture();
  v1::Job& job = mutable_job();
  job.set_stopping(false);
  const auto fail = [&](const v1::JobError& error) {
    *job.mutable_error() = error;
    End(v1::JOB_STATE_FAILED, now);
  };

  if (finished && !attempt.stopped()) return End(v1::JOB_STATE_SUCCEEDED, now);
  if (attempt.has_cause()) return fail(attempt.cause());
  if (record_.cancel_requested()) return End(v1::JOB_STATE_CANCELLED, now);
  if (!attempt.evicted_by().empty()) {
    AddNotice(absl::StrCat("back in the queue at step ", job.last_checkpoint().step(),
                           ", because worker ", attempt.evicted_by(), " shut down"),
              now);
    job.set_state(v1::JOB_STATE_PENDING);
    job.clear_ranks();
    job.clear_runtime();
    return;
  }
  if (attempt.has_symptom()) return fail(attempt.symptom());
  AddNotice("a signal to one of the ranks stopped the job", now);
  End(v1::JOB_STATE_CANCELLED, now);
}

void LiveJob::End(v1::JobState state, absl::Time now) {
  record_saved_ = false;
  v1::Job& job = mutable_job();
  job.set_state(state);
  job.clear_pending_reason();
  SetTime(job.mutable_end_time(), now);
  LOG(INFO) << "Job " << job.name() << " " << spec::EnumName(state) << " at step " << job.step()
            << (job.has_error() ? ": " : "") << job.error().message();
}

void LiveJob::AddNotice(std::string_view text, absl::Time now) {
  record_saved_ = false;
  auto& notices = *mutable_job().mutable_notices();
  const int64_t number = notices.empty() ? 1 : notices.rbegin()->number() + 1;
  if (notices.size() >= kMaxNotices) notices.erase(notices.begin());
  v1::JobNotice& notice = *notices.Add();
  notice.set_number(number);
  notice.set_text(text);
  SetTime(notice.mutable_time(), now);
  LOG(INFO) << "Job " << job().name() << ": " << text;
}

}  // namespace baton::controller
