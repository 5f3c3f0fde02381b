#ifndef BATON_METRICS_SLOWEST_RANK_H_
#define BATON_METRICS_SLOWEST_RANK_H_

#include <optional>

#include "baton/v1/metrics.pb.h"

namespace baton::metrics {

// The slowest rank's working time over the median rank's, if the step has them.
inline std::optional<double> SlowestRankRatio(const v1::StepMetrics& step) {
  const v1::SlowestRank& slowest = step.slowest_rank();
  if (slowest.median_seconds() > 0) return slowest.seconds() / slowest.median_seconds();
  return std::nullopt;
}

}  // namespace baton::metrics

#endif  // BATON_METRICS_SLOWEST_RANK_H_
