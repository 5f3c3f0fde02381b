#ifndef BATON_PLANNER_MEMORY_H_
#define BATON_PLANNER_MEMORY_H_

#include <span>

#include "baton/v1/job.pb.h"
#include "planner/machine.h"
#include "planner/state.h"
#include "schedules/orders.h"

namespace baton::planner {

// The bytes of the fullest rank. Each part after the state is what it adds to the peak of those
// before it.
struct Memory {
  int pipeline_rank = 0;
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double activations = 0;
  // The whole buckets of ZeRO stages 2 and 3.
  double transient_buckets = 0;

  double routing_skew = 0;
  double kernel_temporaries = 0;
  double cuda_reserve = 0;
  double nccl_reserve = 0;

  // What the metric peak_tensor_bytes shows on a CPU when the routing is even.
  double tensors() const {
    return weights + gradients + optimizer + activations + transient_buckets;
  }
  double total() const {
    return tensors() + routing_skew + kernel_temporaries + cuda_reserve + nccl_reserve;
  }
};

// The fewest microbatches whose schedule fills memory just as the job's does.
int MicrobatchesForMemory(const v1::JobSpec& job);

// `states` and `orders` have one entry a pipeline rank.
Memory EstimateMemory(const v1::JobSpec& job, const Machine& machine,
                      std::span<const RankState* const> states,
                      std::span<const schedules::Order> orders);

}  // namespace baton::planner

#endif  // BATON_PLANNER_MEMORY_H_
