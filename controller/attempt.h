#ifndef BATON_CONTROLLER_ATTEMPT_H_
#define BATON_CONTROLLER_ATTEMPT_H_

#include <optional>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "baton/v1/store.pb.h"
#include "baton/v1/worker.pb.h"
#include "controller/tracked_record.h"

namespace baton::controller {

// One launch of a job, until the last of its ranks is gone. It decides when the ranks must be
// killed, and tells the cause of a failure from its consequences. No call but EnforceDeadlines and
// Failure takes longer in a larger job. For one thread at a time.
class Attempt {
 public:
  // After a failed collective, the rank at fault has this long to give its own error.
  static constexpr absl::Duration kRootCauseWait = absl::Seconds(10);
  // Once every rank has finished, the processes have this long to exit.
  static constexpr absl::Duration kExitWait = absl::Seconds(30);
  // A rank that outlives its kill this long is stuck in the kernel, and is left behind in its slot.
  static constexpr absl::Duration kKillWait = absl::Minutes(2);

  // Takes up the attempt in `job`, which must outlive it.
  Attempt(TrackedRecord& job, absl::Time now);

  const v1::AttemptRecord& record() const { return job_->attempt(); }
  int size() const { return record().ranks_size(); }
  // The ranks that are not gone.
  int remaining() const { return size() - gone_; }
  bool all_finished() const { return finished_ == size(); }
  bool wants_stop() const { return !record().stop_reason().empty(); }
  bool in_trouble() const { return record().has_cause() || record().has_symptom(); }
  bool stopping() const { return wants_stop() || record().killing() || in_trouble(); }
  // The newest that was heard of a rank.
  const v1::RankHeartbeat& report(int rank) const { return reports_[rank]; }

  // Has the ranks save and stop. The first reason stands.
  void Stop(v1::EventKind kind, std::string_view reason, bool urgent = false);
  void Kill(absl::Time now);
  // Kills the ranks, and sets aside whatever they have achieved or suffered.
  void Abandon(absl::Time now);

  // These are for ranks that are not gone.
  // False if the event was applied before.
  bool Accept(int rank, int64_t sequence);
  void OnHeartbeat(const v1::RankHeartbeat& report) { reports_[report.id().rank()] = report; }
  void OnFinished(int rank, const v1::Finished& finished, absl::Time now);
  void OnFailed(int rank, const v1::Failed& failed, absl::Time now);
  void OnExit(int rank, const v1::RankExit& exit, absl::Time now);
  // `expected` means that the worker had said that it would go.
  void OnLost(int rank, std::string_view why, bool expected, absl::Time now);

  // A rank that is silent for `silence` is frozen.
  void EnforceDeadlines(absl::Duration silence, absl::Time now);

  // What went wrong, if anything did, with the last that was heard of every rank.
  std::optional<v1::JobError> Failure() const;

 private:
  const v1::Job& job() const { return job_->job(); }
  v1::JobError ErrorOf(int rank, v1::FailureKind kind, std::string_view message,
                       absl::Time now) const;
  void Blame(v1::JobError cause, v1::Origin origin, absl::Time now);
  void BlameExit(int rank, const v1::RankExit& exit, absl::Time now);
  void CheckProgress(absl::Duration silence, absl::Time now);
  void MarkGone(int rank);
  // Sets deadline_ to when the ranks should have ended by themselves, if they should.
  void StartClock(absl::Time now);

  TrackedRecord& job_;
  std::vector<v1::RankHeartbeat> reports_;
  int finished_ = 0;
  int gone_ = 0;
  absl::Time deadline_ = absl::InfiniteFuture();
  // Since when saves fail while others wait for the slots.
  absl::Time blocking_since_ = absl::InfiniteFuture();
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_ATTEMPT_H_
