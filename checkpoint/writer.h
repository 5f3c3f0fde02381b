#ifndef BATON_CHECKPOINT_WRITER_H_
#define BATON_CHECKPOINT_WRITER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/file_system.h"
#include "baton/v1/checkpoint.pb.h"
#include "checkpoint/box.h"
#include "checkpoint/directory.h"
#include "checkpoint/history.h"
#include "checkpoint/manifest.h"

namespace baton::checkpoint {

// A save: every rank calls WriteShards, rank 0 gathers the results and calls Commit, and then
// DirectoryClaim::Prune. The id's attempt is that of rank 0's claim.

// A rank's part of one tensor.
struct TensorSlice {
  std::string name;
  v1::TensorKind kind;
  std::vector<int64_t> global_shape;
  Box box;
  // box.elements() values in host memory, not owned.
  const float* data;
};

// Writes and syncs this rank's files, or removes them if it fails. It replaces no file, so an
// attempt saves a step once. `slices` may be empty. Aborted, before it writes anything, if a value
// is not finite.
absl::StatusOr<v1::RankShards> WriteShards(const CheckpointId& id, int rank,
                                           absl::Span<const TensorSlice> slices,
                                           FileSystem& files = LocalFileSystem(),
                                           int64_t max_piece_elements = kMaxPieceElements);

// Makes the checkpoint exist, durably. The caller fills in all of the manifest but its attempt,
// step, shards and history. The shards must hold the weight and both moments of each of the
// job's parameters exactly once.
absl::Status Commit(const CheckpointId& id, v1::CheckpointManifest manifest,
                    absl::Span<const v1::RankShards> shards, const History& history,
                    FileSystem& files = LocalFileSystem());

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_WRITER_H_
