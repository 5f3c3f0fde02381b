#include "planner/automatic.h"

#include <array>

#include "base/status_macros.h"
#include "planner/describe.h"
#include "planner/machine.h"
#include "planner/search.h"

namespace baton::planner {

absl::StatusOr<v1::JobSpec> WithBestLayout(const v1::JobSpec& job, const Devices& devices) {
  Machine machine = DefaultMachine(devices.kind, devices.count, devices.memory);
  machine.devices_per_node = devices.per_node > 0 ? devices.per_node : devices.count;
  ASSIGN_OR_RETURN(const Plan plan,
                   Search(job, machine, std::array{job.training().recompute()}, /*count=*/1));
  if (plan.closest) return absl::ResourceExhaustedError(DescribeMiss(*plan.closest, machine));
  v1::JobSpec result = job;
  *result.mutable_parallelism() = plan.fitting.front().job.parallelism();
  return result;
}

}  // namespace baton::planner
