#ifndef BATON_WORKER_ENGINE_CHECKPOINTS_H_
#define BATON_WORKER_ENGINE_CHECKPOINTS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "baton/v1/engine.pb.h"
#include "checkpoint/claim.h"
#include "data/corpus.h"
#include "worker/comm/rendezvous.h"
#include "worker/optimizer/sharded_adamw.h"

namespace baton::engine {

// How far a job has come.
struct Progress {
  int64_t step = 0;
  int64_t samples_consumed = 0;
  // On rank 0 only.
  v1::MetricsHistory history;
};

// One rank's side of the job's checkpoint directory. Rank 0 owns the directory, chooses what to
// resume from and commits; all ranks call Load and Save together.
class Checkpoints {
 public:
  // The arguments must outlive this object.
  Checkpoints(const v1::RankAssignment& assignment, const data::Corpus& corpus,
              comm::Rendezvous& rendezvous)
      : assignment_(assignment), corpus_(corpus), rendezvous_(rendezvous) {}

  // Claims the directory, then loads its latest checkpoint, or else the job's initial weights.
  absl::StatusOr<Progress> Load(optimizer::ShardedAdamW& optimizer);
  // Empty if the job started afresh.
  const std::string& resumed_from() const { return resumed_from_; }

  // Returns the checkpoint's folder. It exists once rank 0 has returned.
  absl::StatusOr<std::string> Save(const optimizer::ShardedAdamW& optimizer,
                                   const Progress& progress);

  // Removes old checkpoints. A failure loses nothing.
  absl::Status Prune();

 private:
  absl::Status Claim();
  const v1::JobSpec& job() const { return assignment_.spec(); }

  const v1::RankAssignment& assignment_;
  const data::Corpus& corpus_;
  comm::Rendezvous& rendezvous_;
  std::unique_ptr<checkpoint::DirectoryClaim> claim_;
  int attempt_ = 0;
  std::string resumed_from_;
};

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_CHECKPOINTS_H_
