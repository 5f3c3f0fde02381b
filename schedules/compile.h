#ifndef BATON_SCHEDULES_COMPILE_H_
#define BATON_SCHEDULES_COMPILE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "baton/v1/program.pb.h"

namespace baton::schedules {

// One program a rank for a resolved job, proven complete and free of deadlock.
absl::StatusOr<std::vector<v1::Program>> CompileJob(const v1::JobSpec& job);

// The same for evaluation: the forwards of as many microbatches as a training step has.
absl::StatusOr<std::vector<v1::Program>> CompileEvaluation(const v1::JobSpec& job);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_COMPILE_H_
