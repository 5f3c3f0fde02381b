#include "schedules/compile.h"

#include "base/status_macros.h"
#include "schedules/mesh.h"
#include "schedules/one_f_one_b.h"
#include "schedules/verifier.h"

namespace baton::schedules {

absl::StatusOr<std::vector<v1::Program>> CompileJob(const v1::JobSpec& job) {
  const v1::Parallelism& layout = job.parallelism();
  const int microbatches =
      job.training().global_batch_size() / job.training().micro_batch_size() / layout.data();
  const std::vector<v1::Program> pipeline = OneFOneB(layout.pipeline(), microbatches);

  const Mesh mesh(layout);
  RETURN_IF_ERROR(
      WithContext(VerifyPrograms(mesh, pipeline, microbatches), "the compiled schedule is wrong"));
  std::vector<v1::Program> programs;
  programs.reserve(mesh.size());
  for (int rank = 0; rank < mesh.size(); ++rank) {
    programs.push_back(pipeline[mesh.PipelineIndex(rank)]);
  }
  return programs;
}

}  // namespace baton::schedules
