#ifndef BATON_CONTROLLER_SCHEDULER_H_
#define BATON_CONTROLLER_SCHEDULER_H_

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "controller/cluster.h"
#include "controller/layout_cache.h"
#include "controller/placement.h"
#include "controller/strays.h"

namespace baton::controller {

// Serves the queue: starts the jobs that fit, pre-empts for those that outrank others, grows
// shrunk jobs, and tells the rest why they wait. For one thread at a time.
class Scheduler {
 public:
  // `cluster` and `strays` must outlive it. Automatic layouts are planned through `offload`.
  Scheduler(Cluster& cluster, const Strays& strays, Offload offload, absl::Time now);

  // Takes a pass over all workers, unless no job wants slots.
  void Run(absl::Time now);

 private:
  std::vector<Tenant> Tenants(absl::Time now);
  Demand DemandOf(const LiveJob& job, absl::Time now);
  // Names the cordoned and quarantined slots that the job could otherwise use.
  std::string DescribeWithheld(v1::Device device) const;
  void Start(LiveJob& job, const Placement& placement, absl::Time now);
  void Wait(LiveJob& job, const std::string& reason);
  void Preempt(const LiveJob& job, const std::vector<const Tenant*>& victims);
  void Grow(LiveJob& job, absl::Time room_since, absl::Time now);

  Cluster& cluster_;
  const Strays& strays_;
  LayoutCache layouts_;
  // After a restart, the first worker back would otherwise decide the jobs' devices and sizes.
  absl::Time first_run_ = absl::InfinitePast();
  // By job id, since when a shrunk job could have been larger.
  std::map<std::string, absl::Time> room_since_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_SCHEDULER_H_
