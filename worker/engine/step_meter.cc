#include "worker/engine/step_meter.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <numeric>

#include "absl/time/clock.h"
#include "base/activity.h"
#include "spec/flops.h"

namespace baton::engine {

WorkClock::WorkClock() : start_(absl::Now()), waited_before_(Activity::Current().waited()) {}

double WorkClock::Seconds() const {
  const absl::Duration waited = Activity::Current().waited() - waited_before_;
  return std::max(0.0, absl::ToDoubleSeconds(absl::Now() - start_ - waited));
}

int64_t ResidentBytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * getpagesize();
}

StepMeter::StepMeter(const v1::JobSpec& job, int64_t tokens_per_sample, double peak_flops)
    : tokens_(job.training().global_batch_size() * tokens_per_sample), peak_flops_(peak_flops) {
  // The backward pass has twice the forward's arithmetic.
  for (const spec::Flops& block : spec::ForwardFlops(job)) {
    flops_ += 3 * block.total() * job.training().global_batch_size();
  }
}

void StepMeter::Fill(const nn::PhaseTimer::Seconds& phases, v1::StepMetrics& metrics) const {
  const double seconds = std::reduce(phases.begin(), phases.end());
  metrics.set_step_seconds(seconds);
  metrics.set_tokens_per_second(tokens_ / seconds);
  metrics.set_model_flops_per_second(flops_ / seconds);
  metrics.set_mfu(flops_ / seconds / peak_flops_);
  for (size_t i = 0; i < phases.size(); ++i) {
    (*metrics.mutable_phase_seconds())[nn::kPhaseNames[i]] = phases[i];
  }
}

}  // namespace baton::engine
