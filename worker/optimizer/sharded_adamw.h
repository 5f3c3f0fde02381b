#ifndef BATON_WORKER_OPTIMIZER_SHARDED_ADAMW_H_
#define BATON_WORKER_OPTIMIZER_SHARDED_ADAMW_H_

#include <cstdint>
#include <vector>

#include "baton/v1/job.pb.h"
#include "kernels/kernels.h"
#include "worker/comm/communicator.h"
#include "worker/nn/parameter.h"

namespace baton::optimizer {

// A run of consecutive elements of this rank's part of a parameter, as flat views.
struct Slice {
  const nn::Parameter* parameter;
  int64_t begin;
  int64_t end;
  at::Tensor weights;
  at::Tensor gradient;
  kernels::AdamWState state;
};

// AdamW on fp32 master weights. With `shard_state` (ZeRO-1), each of the ranks that hold copies of
// a bucket keeps the state of one part, updates that part, and sends it to the others. Every method
// that communicates must be called by all ranks.
class ShardedAdamW {
 public:
  // `parameters` and `kernels` must outlive the optimizer.
  ShardedAdamW(v1::Optimizer settings, bool shard_state, const nn::ParameterStore& parameters,
               const kernels::Kernels& kernels);

  // Sums the step's gradients over their copies. The next backward starts a new sum.
  comm::Pending ReduceGradients();

  // Adds to an fp64 scalar this rank's share of the squared norm of the reduced gradient.
  void AddSquaredNorm(const at::Tensor& total) const;

  // Clips by the global norm, and updates the weights on all ranks.
  void Update(double learning_rate, double gradient_norm);

  // The slices whose state this rank keeps. After writing to it, call Restore.
  const std::vector<Slice>& held() const { return held_; }
  // A part of those. Over all ranks, they cover each element of the model exactly once.
  const std::vector<Slice>& owned() const { return owned_; }

  // Makes the weights of all ranks follow the master weights.
  void Restore(int64_t updates);
  int64_t updates() const { return updates_; }

 private:
  void ShareWeights();

  const v1::Optimizer settings_;
  const bool shard_state_;
  const nn::ParameterStore& parameters_;
  const kernels::Kernels& kernels_;
  std::vector<Slice> held_;
  std::vector<Slice> owned_;
  int64_t updates_ = 0;
};

}  // namespace baton::optimizer

#endif  // BATON_WORKER_OPTIMIZER_SHARDED_ADAMW_H_
