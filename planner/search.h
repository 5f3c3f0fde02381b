#ifndef BATON_PLANNER_SEARCH_H_
#define BATON_PLANNER_SEARCH_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "planner/machine.h"
#include "planner/memory.h"
#include "planner/step.h"

namespace baton::planner {

struct Estimate {
  // Resolved, and on the machine's device.
  v1::JobSpec job;
  Memory memory;
  Step step;
};

// For the layout that the resolved `job` has, whether or not it fits.
absl::StatusOr<Estimate> EstimateJob(const v1::JobSpec& job, Machine machine);

struct Plan {
  // Fastest first. All use the most devices on which any layout fits.
  std::vector<Estimate> fitting;
  // If none fits, the one that needs the least memory.
  std::optional<Estimate> closest;
};

// Finds the `count` fastest layouts of the resolved `job` that fit, trying each of `recompute`. It
// changes nothing else of the job, since that could change what the job learns.
absl::StatusOr<Plan> Search(const v1::JobSpec& job, const Machine& machine,
                            std::span<const v1::Recompute> recompute, int count);

}  // namespace baton::planner

#endif  // BATON_PLANNER_SEARCH_H_
