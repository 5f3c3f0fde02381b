#include "worker/agent/awake_clock.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace baton::agent {

absl::Duration SteadyTime() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

AwakeClock::AwakeClock(std::function<absl::Duration()> source)
    : source_(std::move(source)), last_reading_(source_()), ticker_([this] {
        while (!stopping_.WaitForNotificationWithTimeout(kLongestGap / 2)) Now();
      }) {}

AwakeClock::~AwakeClock() {
  stopping_.Notify();
  ticker_.join();
}

absl::Duration AwakeClock::Now() {
  absl::MutexLock lock(mutex_);
  const absl::Duration reading = source_();
  return awake_ += std::min(reading - std::exchange(last_reading_, reading), kLongestGap);
}

}  // namespace baton::agent
