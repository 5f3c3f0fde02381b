#ifndef BATON_PLANNER_ESTIMATOR_H_
#define BATON_PLANNER_ESTIMATOR_H_

#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "planner/machine.h"
#include "planner/memory.h"
#include "planner/state.h"
#include "planner/step.h"
#include "schedules/orders.h"

namespace baton::planner {

// Estimates jobs that differ only in their layout and recomputation, and remembers what they share.
// Each is resolved, and on the machine's device. For one thread at a time.
class Estimator {
 public:
  explicit Estimator(const Machine& machine) : machine_(machine) {}

  Memory MemoryOf(const v1::JobSpec& job);
  absl::StatusOr<Step> StepOf(const v1::JobSpec& job);

 private:
  // The settings that a result depends on.
  using Key = std::vector<int>;

  std::vector<const RankState*> StatesOf(const v1::JobSpec& job);

  const Machine machine_;
  std::map<Key, RankState> states_;
  std::map<Key, std::vector<schedules::Order>> orders_;
};

}  // namespace baton::planner

#endif  // BATON_PLANNER_ESTIMATOR_H_
