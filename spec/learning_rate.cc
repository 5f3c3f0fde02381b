#include "spec/learning_rate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace baton::spec {

double LearningRate(const v1::Optimizer& resolved, int64_t step, int64_t total_steps) {
  const double peak = resolved.learning_rate();
  const int64_t warmup = resolved.warmup_steps();
  if (step < warmup) return peak * static_cast<double>(step) / static_cast<double>(warmup);

  const int64_t last_at_peak = resolved.decay() == v1::DECAY_WSD
                                   ? std::max(warmup, total_steps - resolved.decay_steps())
                                   : warmup;
  if (resolved.decay() == v1::DECAY_CONSTANT || step <= last_at_peak) return peak;
  const double floor = resolved.min_learning_rate();
  if (step >= total_steps) return floor;

  const double progress =
      static_cast<double>(step - last_at_peak) / static_cast<double>(total_steps - last_at_peak);
  const double remaining = resolved.decay() == v1::DECAY_COSINE
                               ? (1 + std::cos(std::numbers::pi * progress)) / 2
                               : 1 - progress;
  return floor + (peak - floor) * remaining;
}

}  // namespace baton::spec
