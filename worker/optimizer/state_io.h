#ifndef BATON_WORKER_OPTIMIZER_STATE_IO_H_
#define BATON_WORKER_OPTIMIZER_STATE_IO_H_

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "checkpoint/reader.h"
#include "checkpoint/weight_source.h"
#include "checkpoint/writer.h"
#include "worker/optimizer/sharded_adamw.h"

// Moves a rank's slices to and from their places in the global tensors.

namespace baton::optimizer {

// Starts a new optimizer from `source`. All ranks call it, and each reads only what it holds.
absl::Status LoadWeights(const checkpoint::WeightSource& source, ShardedAdamW& optimizer);

// Reads the master weights and the moments, or zeroes the moments, whatever layout saved them. It
// involves no other rank; ShardedAdamW::Restore must follow.
absl::Status ReadState(const checkpoint::Reader& reader, bool with_moments,
                       ShardedAdamW& optimizer);

// The state that this rank owns, in host memory, as a checkpoint's slices. Each call voids what the
// one before it returned.
class HostState {
 public:
  // `optimizer` must outlive this object.
  explicit HostState(const ShardedAdamW& optimizer) : optimizer_(optimizer) {}

  // Unaffected by later steps. The memory is kept for the next copy, which is then much faster.
  absl::Span<const checkpoint::TensorSlice> Copy();
  // Valid until the next step. On the CPU it copies nothing.
  absl::Span<const checkpoint::TensorSlice> View();

 private:
  absl::Span<const checkpoint::TensorSlice> Describe(
      absl::FunctionRef<const float*(const at::Tensor&)> on_host);

  const ShardedAdamW& optimizer_;
  // No tensor, so that it is no part of a step's peak.
  std::unique_ptr<float[]> copy_;
  std::vector<checkpoint::TensorSlice> slices_;
};

}  // namespace baton::optimizer

#endif  // BATON_WORKER_OPTIMIZER_STATE_IO_H_
