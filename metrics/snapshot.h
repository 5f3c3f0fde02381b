#ifndef BATON_METRICS_SNAPSHOT_H_
#define BATON_METRICS_SNAPSHOT_H_

#include <cstdint>
#include <map>
#include <vector>

#include "baton/v1/client.pb.h"

namespace baton::metrics {

// A controller's state at one moment.
struct Snapshot {
  struct Slots {
    int free = 0;
    int busy = 0;
  };

  // The live ones and those that have just ended, each name once.
  std::vector<v1::Job> jobs;
  std::map<v1::JobState, int64_t> jobs_by_state;
  int connected_workers = 0;
  // Disconnected with ranks, and still within the grace period.
  int away_workers = 0;
  // On the workers that take ranks.
  std::map<v1::Device, Slots> slots;
};

}  // namespace baton::metrics

#endif  // BATON_METRICS_SNAPSHOT_H_
