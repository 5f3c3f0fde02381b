#ifndef BATON_WORKER_ENGINE_SAVER_H_
#define BATON_WORKER_ENGINE_SAVER_H_

#include <cstdint>
#include <future>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "baton/v1/engine.pb.h"
#include "checkpoint/claim.h"
#include "checkpoint/history.h"
#include "worker/comm/rendezvous.h"
#include "worker/engine/heart.h"
#include "worker/engine/start_point.h"
#include "worker/engine/worker_link.h"
#include "worker/optimizer/state_io.h"

namespace baton::engine {

// Writes checkpoints, one at a time, and reports them. Every rank writes the state that it owns,
// and rank 0 commits and prunes. All ranks call Save together. For one thread; any call
// may throw what a background save threw.
class Saver {
 public:
  // Takes the claim from `start`. `rendezvous` is for saves alone. The references
  // must outlive this object.
  Saver(const v1::RankAssignment& assignment, StartPoint& start, comm::Rendezvous rendezvous,
        const optimizer::ShardedAdamW& optimizer, WorkerLink& link, Heart& heart);

  // Adds a step to the history of later checkpoints.
  void Record(const v1::StepMetrics& step);

  // Whether a request or the clock calls for a save, and none is under way.
  bool Wanted() const;

  enum class Kind {
    // Training goes on whether or not it succeeds.
    kRoutine,
    // It waits for room on a full disk, and any other failure is an error.
    kEssential,
  };
  // Waits for the save before it. Returns once the optimizer's state may change again.
  absl::Status Save(v1::CheckpointManifest progress, Kind kind);

  // An error if a background save has found that training must not go on. Never waits.
  absl::Status Check();
  // The same, once the save under way has ended.
  absl::Status Finish();

  // For rank 0, with no save under way: the steps that a rollback can go to.
  std::vector<int64_t> KeptSteps() const;

  // Gives up the checkpoint directory, unless a save is under way.
  void Release();

 private:
  struct Task {
    v1::CheckpointManifest manifest;
    std::unique_ptr<const checkpoint::History> history;
    Kind kind;
    absl::Span<const checkpoint::TensorSlice> slices;
    absl::Time start;
    absl::Duration pause = absl::InfiniteDuration();
  };

  bool leads() const { return assignment_.rank() == 0; }
  bool Busy() const;
  // These run on the background thread, if there is one.
  absl::Status Run(const Task& task);
  absl::Status Write(const checkpoint::CheckpointId& id, const Task& task);
  void ReportSaved(const checkpoint::CheckpointId& id, const Task& task);
  void ReportFailure(int64_t step, const absl::Status& failure);

  const v1::RankAssignment& assignment_;
  const v1::Checkpointing& settings_;
  const checkpoint::Retention retention_;
  const optimizer::ShardedAdamW& optimizer_;
  WorkerLink& link_;
  Heart& heart_;
  checkpoint::History history_;

  // These belong to the save under way.
  comm::Rendezvous rendezvous_;
  std::unique_ptr<checkpoint::DirectoryClaim> claim_;
  optimizer::HostState state_;
  int64_t request_ = 0;
  absl::Time last_end_;

  std::future<absl::Status> background_;
};

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_SAVER_H_
