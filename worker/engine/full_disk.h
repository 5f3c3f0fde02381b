#ifndef BATON_WORKER_ENGINE_FULL_DISK_H_
#define BATON_WORKER_ENGINE_FULL_DISK_H_

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "base/activity.h"

namespace baton::engine {

// While `status` says that the disk is full, waits and tries again. The wait counts as progress.
inline absl::Status RetryUntilRoom(absl::Status status, absl::FunctionRef<absl::Status()> again) {
  // Each try may write gigabytes, so they grow further apart.
  constexpr int kLongestWaitSeconds = 30;
  for (int tries = 1; absl::IsResourceExhausted(status); ++tries) {
    const absl::Time end = absl::Now() + absl::Seconds(std::min(tries, kLongestWaitSeconds));
    while (absl::Now() < end) {
      Activity::Current().Begin("waiting for room on the checkpoint disk");
      absl::SleepFor(absl::Milliseconds(100));
    }
    status = again();
  }
  return status;
}

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_FULL_DISK_H_
