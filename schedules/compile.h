#ifndef BATON_SCHEDULES_COMPILE_H_
#define BATON_SCHEDULES_COMPILE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "baton/v1/program.pb.h"
#include "schedules/verifier.h"

namespace baton::schedules {

// One program for each Mesh::PipelineIndex of a resolved job, proven complete and free of deadlock.
// An evaluation has the forwards of as many microbatches as a training step.
absl::StatusOr<std::vector<v1::Program>> CompilePipeline(const v1::JobSpec& job, Purpose purpose);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_COMPILE_H_
