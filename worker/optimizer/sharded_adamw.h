#ifndef BATON_WORKER_OPTIMIZER_SHARDED_ADAMW_H_
#define BATON_WORKER_OPTIMIZER_SHARDED_ADAMW_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "baton/v1/job.pb.h"
#include "kernels/kernels.h"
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

// fp64 scalars that start at zero. The last two are left so unless the settings ask for them.
struct GradientMeasures {
  at::Tensor squared_norm;
  at::Tensor largest_magnitude;
  at::Tensor zeros;
};

// AdamW on fp32 master weights, for the part of each bucket that this rank holds. All ranks must
// call Update and Restore together.
class ShardedAdamW {
 public:
  // The references must outlive the optimizer.
  ShardedAdamW(v1::Optimizer settings, const nn::ParameterStore& parameters,
               const kernels::Kernels& kernels);

  // Measures the slices of the reduced gradient that this rank owns.
  void Measure(const GradientMeasures& measures) const;

  // Divides by the loss scale, clips by the global norm, which is already divided by it, and
  // updates the weights on all ranks.
  void Update(double learning_rate, double gradient_norm, double loss_scale);

  // The slices whose state this rank keeps. After writing to it, call Restore.
  const std::vector<Slice>& held() const { return held_; }
  // A part of those. Over all ranks, they cover each element of the model exactly once.
  const std::vector<Slice>& owned() const { return owned_; }

  // Makes the weights of all ranks follow the master weights.
  void Restore(int64_t updates);
  int64_t updates() const { return updates_; }

 private:
  // Calls `change` for each held slice. A bucket's weights travel while the next is changed.
  void ChangeWeights(const std::function<void(const Slice&)>& change) const;

  const v1::Optimizer settings_;
  const std::vector<nn::Bucket>& buckets_;
  const kernels::Kernels& kernels_;
  std::vector<Slice> held_;
  std::vector<Slice> owned_;
  // Where each bucket ends in held_.
  std::vector<size_t> bucket_ends_;
  // The trained ones of the owned gradients, with neighbours joined so that few kernels measure
  // them.
  std::vector<at::Tensor> measured_;
  int64_t updates_ = 0;
};

}  // namespace baton::optimizer

#endif  // BATON_WORKER_OPTIMIZER_SHARDED_ADAMW_H_
