#ifndef BATON_CONTROLLER_LIVE_JOB_H_
#define BATON_CONTROLLER_LIVE_JOB_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/time/time.h"
#include "baton/v1/store.pb.h"
#include "baton/v1/worker.pb.h"
#include "controller/attempt.h"
#include "controller/job_store.h"
#include "controller/journal.h"
#include "controller/placement.h"
#include "controller/policy.h"
#include "controller/profile_capture.h"
#include "controller/tracked_record.h"
#include "proto/rank_key.h"

namespace baton::controller {

// A failure, as evidence about the slot where it began.
struct Fault {
  v1::RankPlacement place;
  v1::Origin origin;
  std::string message;
  // The attempt had finished a step, so the job is able to train.
  bool trained;
};

// One job's state machine: from the queue through its attempts to its end. It does no I/O. For one
// thread at a time.
class LiveJob {
 public:
  // After a signal stopped the ranks, their worker has this long to say that it is leaving too.
  static constexpr absl::Duration kSignalWait = absl::Seconds(1);

  // The record of a new pending job.
  static v1::JobRecord NewRecord(int64_t number, std::string_view id, v1::JobSpec resolved,
                                 std::string_view checkpoint_directory, absl::Time now);

  // `policy` must outlive it.
  LiveJob(v1::JobRecord record, HistoryEnds history, const Policy& policy, absl::Time now);
  LiveJob(const LiveJob&) = delete;
  LiveJob& operator=(const LiveJob&) = delete;

  const v1::JobRecord& record() const { return *record_; }
  const v1::Job& job() const { return record_->job(); }
  // Null unless the job holds slots.
  const Attempt* attempt() const { return attempt_ ? &*attempt_ : nullptr; }
  // It is in the queue.
  bool waiting() const;
  RankKey Key(int rank) const { return {job().id(), job().attempt(), rank}; }
  // Whether `rank` is one of the current attempt's, on that worker, and not yet gone.
  bool Runs(const RankKey& rank, std::string_view worker_id) const;

  // For a job that is waiting.
  void SetPendingReason(std::string_view reason) { record_.Show().set_pending_reason(reason); }
  void Start(const Placement& placement, absl::Time now);

  // These send a job with an attempt back to the queue: through a checkpoint, or without one.
  void Displace(v1::EventKind kind, std::string_view reason, bool urgent);
  void Relaunch(absl::Time now);
  // A worker holds a rank of this attempt, which the record may not have heard of.
  void NoteAttempt(int attempt);

  // What clients ask for, once Steering has checked it.
  void Cancel(bool force, absl::Time now);
  void Pause(absl::Time now);
  void Resume(std::optional<v1::JobSpec> spec, std::string_view event, absl::Time now);
  void RollBack(v1::Rollback rollback, std::string_view event, absl::Time now);
  // Returns the request's number.
  int64_t RequestSave();
  // The profile is given up if `capture` is destroyed.
  void RequestProfile(const std::shared_ptr<ProfileCapture>& capture) { profile_ = capture; }
  // Null unless one is under way.
  std::shared_ptr<const ProfileCapture> profile() const { return profile_.lock(); }

  // These are for ranks that the job Runs. A repeated event is ignored.
  void Apply(const v1::RankEvent& event, absl::Time now);
  void Hear(const v1::RankHeartbeat& report) { attempt_->OnHeartbeat(report); }
  void LoseRank(int rank, std::string_view why, bool expected, absl::Time now);
  // The rank was never started, and cannot be.
  void RefuseRank(int rank, std::string_view error, absl::Time now);
  // Adds a step to the job's totals. Apply does that for the steps that it is given.
  void CountStep(const v1::StepMetrics& step, absl::Time now);
  // Returns whether the job changed.
  bool EnforceDeadlines(absl::Duration silence, absl::Time now);

  // The newest failure that may be its slot's doing, once.
  std::optional<Fault> TakeFault() { return std::exchange(fault_, std::nullopt); }
  bool TakeNews() { return record_.TakeNews(); }
  Journal& journal() { return journal_; }
  const Journal& journal() const { return journal_; }
  // What the store lacks.
  JobStore::Update Unsaved() const;
  void MarkSaved();

 private:
  void AdoptLayout(const Placement& placement, absl::Time now);
  void AdoptNextSpec();

  // In live_job_progress.cc.
  void ApplyExit(int rank, const v1::RankExit& exit, absl::Time now);
  void ApplyEngineEvent(int rank, const v1::EngineEvent& event, absl::Time now);
  void ApplyStart(const v1::Started& started, absl::Time now);
  void ApplyStep(const v1::StepMetrics& step, absl::Time now);
  void ApplyProfile(const v1::ProfilePart& part);
  void AbandonProfile();
  void ApplySave(const v1::CheckpointSaved& saved, absl::Time now);
  void ApplyFailedSave(const v1::CheckpointFailed& failed, absl::Time now);
  void NoteCheckpoint(const v1::CheckpointSaved& saved, absl::Time now);
  void AnswerSaves(int64_t request, std::string_view error);

  // In live_job_outcome.cc. Settle follows every change of the attempt.
  void Settle(absl::Time now);
  void Conclude(absl::Time now);
  // Returns whether the job lives on.
  bool Survive(v1::JobError failure, v1::Origin origin, bool trained, absl::Time now);
  // Makes a paused or ended job pending, with a clean slate.
  void Wake(absl::Time now);
  void Enqueue(absl::Time now);
  void BecomePaused(absl::Time now);
  void End(v1::JobState state, absl::Time now);

  const Policy& policy_;
  TrackedRecord record_;
  Journal journal_;
  std::optional<Attempt> attempt_;
  std::optional<Fault> fault_;
  std::weak_ptr<ProfileCapture> profile_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_LIVE_JOB_H_
