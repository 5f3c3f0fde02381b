#ifndef BATON_CONTROLLER_CLUSTER_H_
#define BATON_CONTROLLER_CLUSTER_H_

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "controller/job_table.h"
#include "controller/seating.h"
#include "controller/slot_health.h"
#include "controller/worker_pool.h"

namespace baton::controller {

// The state that the supervisor's parts share.
struct Cluster {
  // A worker that has been silent this long gets no new ranks.
  static constexpr absl::Duration kQuiet = absl::Seconds(5);
  // After the controller restarts, workers have this long to reconnect before it acts without them.
  static constexpr absl::Duration kReconnectWait = absl::Seconds(3);

  // The job that `rank` belongs to, if it should be running on that worker.
  LiveJob* Owner(const RankKey& rank, const std::string& worker_id) const;

  static bool TakesRanks(const Worker& worker, absl::Time now);
  // A job keeps all its slots until its attempt is over, so that it finds them for its restart.
  std::vector<Offer> Offers(absl::Time now) const;

  JobTable& jobs;
  WorkerPool workers;
  SlotHealth health;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_CLUSTER_H_
