#include "schedules/compile.h"

#include <algorithm>

#include "base/status_macros.h"
#include "schedules/mesh.h"
#include "schedules/orders.h"
#include "schedules/programs.h"
#include "schedules/requirements.h"

namespace baton::schedules {
namespace {

// All the ranks at one place in the pipeline run one program. Messages stay inside a pipeline, and
// every group is made of whole places' ranks at the same instruction. So the pipelines can move in
// step, and two along each axis deadlock exactly if any number would.
Mesh Miniature(v1::Parallelism layout) {
  layout.set_data(std::min(layout.data(), 2));
  layout.set_tensor(std::min(layout.tensor(), 2));
  layout.set_expert(std::min(layout.expert(), 2));
  return Mesh(layout);
}

}  // namespace

absl::StatusOr<std::vector<v1::Program>> CompilePipeline(const v1::JobSpec& job, Purpose purpose) {
  const v1::Parallelism& layout = job.parallelism();
  const int microbatches = Microbatches(job);
  if (const auto broken =
          CheckSchedule(layout.schedule(), layout.pipeline(), layout.chunks(), microbatches)) {
    return absl::InvalidArgumentError(broken->rule);
  }

  const std::vector<Order> orders = purpose == Purpose::kTraining
                                        ? TrainingOrders(layout, microbatches)
                                        : EvaluationOrders(layout, microbatches);
  ASSIGN_OR_RETURN(std::vector<v1::Program> pipeline, BuildPrograms(Mesh(layout), orders));
  RETURN_IF_ERROR(WithContext(VerifyPrograms(Miniature(layout), pipeline, microbatches, purpose),
                              "the compiled schedule is wrong"));
  return pipeline;
}

}  // namespace baton::schedules
