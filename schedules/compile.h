#ifndef BATON_SCHEDULES_COMPILE_H_
#define BATON_SCHEDULES_COMPILE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "baton/v1/program.pb.h"
#include "schedules/verifier.h"

namespace baton::schedules {

// One program a rank for a resolved job, proven complete and free of deadlock.
absl::StatusOr<std::vector<v1::Program>> CompileJob(const v1::JobSpec& job);

// The same for evaluation: the forwards of as many microbatches as a training step has.
absl::StatusOr<std::vector<v1::Program>> CompileEvaluation(const v1::JobSpec& job);

// What either of those copies to every rank: one program for each Mesh::PipelineIndex. Its cost
// does not grow with the other axes.
absl::StatusOr<std::vector<v1::Program>> CompilePipeline(const v1::JobSpec& job, Purpose purpose);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_COMPILE_H_
