#ifndef BATON_WORKER_OPTIMIZER_STATE_IO_H_
#define BATON_WORKER_OPTIMIZER_STATE_IO_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "checkpoint/reader.h"
#include "checkpoint/weight_source.h"
#include "checkpoint/writer.h"
#include "worker/optimizer/sharded_adamw.h"

// Moves a rank's slices to and from their places in the global tensors. All ranks call each one.

namespace baton::optimizer {

// Starts a new optimizer from `source`. A rank reads only what it holds.
absl::Status LoadWeights(const checkpoint::WeightSource& source, ShardedAdamW& optimizer);

// Loads the weights, the moments and the count of updates, whatever layout saved them.
absl::Status LoadState(const checkpoint::Reader& reader, ShardedAdamW& optimizer);

absl::StatusOr<v1::RankShards> SaveState(const ShardedAdamW& optimizer,
                                         const checkpoint::CheckpointId& id, int rank);

}  // namespace baton::optimizer

#endif  // BATON_WORKER_OPTIMIZER_STATE_IO_H_
