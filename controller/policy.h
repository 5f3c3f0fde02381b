#ifndef BATON_CONTROLLER_POLICY_H_
#define BATON_CONTROLLER_POLICY_H_

#include <cstdint>

#include "absl/time/time.h"

namespace baton::controller {

// What an operator may tune.
struct Policy {
  // How many of the newest are kept, for each job. 0 keeps all.
  int64_t keep_steps = 1'000'000;
  int64_t keep_log_lines = 100'000;
  int64_t keep_events = 10'000;
  // How many of the jobs that ended last are kept. 0 keeps all.
  int64_t keep_jobs = 20'000;

  // The wait before the second restart in a row. It doubles with each further one.
  absl::Duration restart_backoff = absl::Seconds(1);
  // How many failures of a slot within an hour quarantine it. 0 is never.
  int quarantine_after = 3;
  absl::Duration quarantine_time = absl::Minutes(10);
  // How long a shrunk job must have room before it grows, since workers return one by one.
  absl::Duration grow_delay = absl::Seconds(5);

  // The controller serves one job, whose owner sits at the machine. A signal to a rank is then the
  // owner's wish to stop, and there is no other slot to which a quarantine could send the job.
  bool private_cluster = false;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_POLICY_H_
