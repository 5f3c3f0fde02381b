#ifndef BATON_CONTROLLER_LIVE_JOB_H_
#define BATON_CONTROLLER_LIVE_JOB_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/time/time.h"
#include "baton/v1/store.pb.h"
#include "baton/v1/worker.pb.h"
#include "controller/job_store.h"
#include "controller/placement.h"
#include "worker/agent/rank_key.h"

namespace baton::controller {

// One job's state machine. It turns what happens to the ranks into the job's record, decides what
// should happen to them next, and does no I/O. For one thread at a time.
class LiveJob {
 public:
  // After a failed collective, the rank at fault has this long to give its own error.
  static constexpr absl::Duration kRootCauseWait = absl::Seconds(10);
  // Once every rank has finished, the processes have this long to exit.
  static constexpr absl::Duration kExitWait = absl::Seconds(30);

  // A new pending job.
  LiveJob(int64_t number, std::string_view id, v1::JobSpec resolved,
          std::string_view checkpoint_directory, absl::Time now);
  // A stored one, whose `newest` stored step may be ahead of its record.
  LiveJob(v1::JobRecord record, const std::optional<v1::StepMetrics>& newest, absl::Time now);

  const v1::JobRecord& record() const { return record_; }
  const v1::Job& job() const { return record_.job(); }
  agent::RankKey Key(int rank) const { return {job().id(), job().attempt(), rank}; }
  // Whether `rank` is one of the current attempt's, on that worker, and not yet gone.
  bool Runs(const agent::RankKey& rank, std::string_view worker_id) const;

  // What the ranks should be told.
  bool wants_stop() const;
  bool wants_kill() const { return record_.attempt().killing(); }
  // When to call Kill if the job is still running.
  absl::Time kill_time() const { return kill_time_; }

  void SetPendingReason(std::string_view reason) { mutable_job().set_pending_reason(reason); }
  void Start(const Placement& placement, absl::Time now);
  // Fails a pending job.
  void Refuse(std::string_view error, absl::Time now);
  void Cancel(bool force, absl::Time now);
  // A worker with some of the ranks is shutting down.
  void Evict(std::string_view worker_name);
  void Kill();

  // These are for ranks that the job Runs. A repeated event is ignored.
  void Apply(const v1::RankEvent& event, absl::Time now);
  void LoseRank(int rank, std::string_view why, absl::Time now);

  // What the store lacks. Steps alone do not count as a change of the record.
  JobStore::Update Unsaved() const;
  void MarkSaved();
  // False from a launch until it is saved.
  bool launch_saved() const { return launch_saved_; }

 private:
  v1::Job& mutable_job() { return *record_.mutable_job(); }
  // Marks the record as changed.
  v1::AttemptRecord& ChangeAttempt();

  void ApplyEngineEvent(int rank, const v1::EngineEvent& event, absl::Time now);
  void ApplyStart(const v1::Started& started);
  void ApplyStep(const v1::StepMetrics& step);
  void ShowStep(const v1::StepMetrics& step);
  void ApplyFailure(int rank, const v1::Failed& failed, absl::Time now);
  void ApplyExit(int rank, const v1::RankExit& exit, absl::Time now);

  v1::JobError ErrorOf(int rank, std::string_view message) const;
  void Blame(v1::JobError cause);
  void MarkGone(int rank, absl::Time now);
  bool AllFinished() const;
  // Sets kill_time_ if the ranks are expected to end by themselves.
  void StartClock(absl::Time now);
  void ConcludeAttempt(absl::Time now);
  void End(v1::JobState state, absl::Time now);
  void AddNotice(std::string_view text, absl::Time now);

  v1::JobRecord record_;
  absl::Time kill_time_ = absl::InfiniteFuture();
  bool record_saved_ = false;
  bool launch_saved_ = true;
  StepChanges unsaved_steps_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_LIVE_JOB_H_
