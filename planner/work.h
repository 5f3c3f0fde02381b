#ifndef BATON_PLANNER_WORK_H_
#define BATON_PLANNER_WORK_H_

#include <vector>

#include "baton/v1/job.pb.h"
#include "planner/machine.h"

namespace baton::planner {

// What one microbatch asks of one rank in one pass, when the routing is even.
struct PassWork {
  double flops = 0;
  Traffic tensor;
  Traffic expert;

  PassWork& operator+=(const PassWork& other) {
    flops += other.flops;
    tensor += other.tensor;
    expert += other.expert;
    return *this;
  }
};

struct StageWork {
  PassWork forward;
  // Both gradients, and any recomputation.
  PassWork backward;
  // The part of the backward that can be put off.
  double weight_gradient_flops = 0;
};

// One entry a stage. It counts matrix products alone, and of attention's only the causal half.
std::vector<StageWork> CountWork(const v1::JobSpec& job, const Machine& machine);

}  // namespace baton::planner

#endif  // BATON_PLANNER_WORK_H_
