#ifndef BATON_CONTROLLER_WATCHDOG_H_
#define BATON_CONTROLLER_WATCHDOG_H_

#include "absl/time/time.h"
#include "controller/cluster.h"

namespace baton::controller {

// Notices lost workers and hung jobs, and holds failures against their slots. For one thread at a
// time.
class Watchdog {
 public:
  // A job that has lost touch with all its ranks moves to spare slots after this long.
  static constexpr absl::Duration kShortGrace = absl::Seconds(2);

  // `cluster` must outlive it.
  Watchdog(Cluster& cluster, absl::Duration worker_grace, absl::Time now);

  // Call it several times a second.
  void Sweep(absl::Time now);
  // Call it after the job has changed.
  void Judge(LiveJob& job, absl::Time now);

 private:
  void RemoveLostWorkers(absl::Time now);
  void GiveUpOnDisconnected(absl::Time now);
  bool CanSpareASlot(const LiveJob& job, absl::Time now) const;

  Cluster& cluster_;
  const absl::Duration grace_;
  absl::Time last_sweep_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_WATCHDOG_H_
