#ifndef BATON_WORKER_ENGINE_STEP_METER_H_
#define BATON_WORKER_ENGINE_STEP_METER_H_

#include <cstdint>

#include "absl/time/time.h"
#include "baton/v1/job.pb.h"
#include "baton/v1/metrics.pb.h"
#include "worker/nn/phase_timer.h"

namespace baton::engine {

// A rank's own work since this object was made: wall time, less the waits for other ranks.
class WorkClock {
 public:
  WorkClock();
  double Seconds() const;

 private:
  const absl::Time start_;
  const absl::Duration waited_before_;
};

// The host memory that this process holds; 0 if the system does not say.
int64_t ResidentBytes();

// Turns a step's times into its rates.
class StepMeter {
 public:
  // `peak_flops` is that of all ranks together.
  StepMeter(const v1::JobSpec& job, int64_t tokens_per_sample, double peak_flops);

  void Fill(const nn::PhaseTimer::Seconds& phases, v1::StepMetrics& metrics) const;

 private:
  const double tokens_;
  const double peak_flops_;
  double flops_ = 0;
};

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_STEP_METER_H_
