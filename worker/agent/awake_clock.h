#ifndef BATON_WORKER_AGENT_AWAKE_CLOCK_H_
#define BATON_WORKER_AGENT_AWAKE_CLOCK_H_

#include <functional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace baton::agent {

// The time since some moment, by a clock that nobody can set.
absl::Duration SteadyTime();

// Counts only the time in which this process runs. A worker that was frozen has not listened to its
// ranks, and must not take them for silent. Thread-safe.
class AwakeClock {
 public:
  // The clock reads itself more often than this, so a longer gap was a freeze, and counts as this.
  static constexpr absl::Duration kLongestGap = absl::Milliseconds(500);

  explicit AwakeClock(std::function<absl::Duration()> source = SteadyTime);
  ~AwakeClock();

  // Since it was made.
  absl::Duration Now();

 private:
  const std::function<absl::Duration()> source_;
  absl::Mutex mutex_;
  absl::Duration last_reading_ ABSL_GUARDED_BY(mutex_);
  absl::Duration awake_ ABSL_GUARDED_BY(mutex_);
  absl::Notification stopping_;
  std::thread ticker_;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_AWAKE_CLOCK_H_
