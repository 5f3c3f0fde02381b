#ifndef BATON_WORKER_ENGINE_START_POINT_H_
#define BATON_WORKER_ENGINE_START_POINT_H_

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/checkpoint.pb.h"
#include "baton/v1/engine.pb.h"
#include "checkpoint/claim.h"
#include "data/corpus.h"
#include "worker/comm/rendezvous.h"
#include "worker/engine/worker_link.h"
#include "worker/optimizer/sharded_adamw.h"

namespace baton::engine {

// Where an attempt begins, and its hold on the checkpoint directory.
struct StartPoint {
  // How far the job has come: the manifest that a save would write now, without its files.
  v1::CheckpointManifest progress;
  // Empty if the job starts afresh.
  std::string resumed_from;
  // It is not the latest checkpoint, and must be saved to become so.
  bool rolled_back = false;
  std::vector<std::string> notices;

  // The rest is on rank 0 only.
  std::unique_ptr<checkpoint::DirectoryClaim> claim;
  v1::MetricsHistory history;
  std::set<std::string> damaged;
};

// Claims the directory, then loads its latest whole checkpoint, the one that a rollback asks for,
// or else the job's initial weights. Rank 0 chooses, and all ranks call this together.
absl::StatusOr<StartPoint> LoadStartPoint(const v1::RankAssignment& assignment,
                                          const data::Corpus& corpus, comm::Rendezvous& rendezvous,
                                          optimizer::ShardedAdamW& optimizer, WorkerLink& link);

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_START_POINT_H_
