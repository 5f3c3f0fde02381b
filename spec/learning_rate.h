#ifndef BATON_SPEC_LEARNING_RATE_H_
#define BATON_SPEC_LEARNING_RATE_H_

#include <cstdint>

#include "baton/v1/job.pb.h"

namespace baton::spec {

// The learning rate of `step`, which counts from 1. Step n of the warm-up uses n / warmup_steps of
// the peak, and every decay but `constant` reaches the minimum at `total_steps`.
double LearningRate(const v1::Optimizer& resolved, int64_t step, int64_t total_steps);

}  // namespace baton::spec

#endif  // BATON_SPEC_LEARNING_RATE_H_
