#ifndef BATON_CONTROLLER_PREEMPTION_H_
#define BATON_CONTROLLER_PREEMPTION_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "baton/v1/job.pb.h"

namespace baton::controller {

// A job that holds slots.
struct Tenant {
  // Higher for a younger job.
  int64_t number;
  std::string name;
  int priority;
  // Those of its slots that another job could take over.
  int slots;
  v1::Device device = v1::DEVICE_CPU;
  std::string build = {};
  // Its ranks are on their way out, and it may return to the queue.
  bool stopping = false;
  // Its ranks are on their way out for good.
  bool ending = false;
};

// The tenants that must go for a job of `priority` to gain `slots` more, or nothing if all that it
// outranks would not be enough. Those that are on their way out anyway count first. Beyond them it
// reaches to no higher a priority than it must, takes as few jobs as it can, and among equals the
// smallest, then the youngest.
std::optional<std::vector<const Tenant*>> ChooseVictims(std::span<const Tenant* const> tenants,
                                                        int priority, int slots);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_PREEMPTION_H_
