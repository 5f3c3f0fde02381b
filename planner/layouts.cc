#include "planner/layouts.h"

#include <numeric>

#include "schedules/mesh.h"
#include "schedules/requirements.h"

namespace baton::planner {
namespace {

// More chunks take little more off the bubble, and each adds its messages.
constexpr int kMostChunks = 4;

std::vector<int> CommonDivisors(int a, int b) {
  const int common = std::gcd(a, b);
  std::vector<int> divisors;
  for (int i = 1; i <= common; ++i) {
    if (common % i == 0) divisors.push_back(i);
  }
  return divisors;
}

// `mesh` has the four sizes.
void AppendVariants(const v1::JobSpec& job, const v1::Parallelism& mesh, int microbatches,
                    std::vector<v1::Parallelism>& layouts) {
  const bool pipelined = mesh.pipeline() > 1;
  const auto append = [&](v1::Schedule schedule, int chunks, bool dw_detach) {
    v1::Parallelism layout = mesh;
    layout.set_schedule(schedule);
    layout.set_dw_detach(dw_detach);
    if (chunks > 0) layout.set_chunks(chunks);
    if (schedules::Mesh(layout).stages() > job.model().num_layers() ||
        schedules::CheckSchedule(schedule, mesh.pipeline(), chunks, microbatches)) {
      return;
    }
    for (const int stage : {1, 0, 2, 3}) {
      if (stage != 1 && mesh.data() * mesh.tensor() == 1) continue;
      if (stage >= 2 && pipelined) continue;
      v1::Parallelism& variant = layouts.emplace_back(layout);
      variant.set_zero_stage(stage);
      if (stage < 2 && job.parallelism().has_bucket_size()) {
        variant.set_bucket_size(job.parallelism().bucket_size());
      }
    }
  };
  append(v1::SCHEDULE_1F1B, 0, false);
  if (!pipelined) return;
  append(v1::SCHEDULE_ZERO_BUBBLE, 0, false);
  for (int chunks = 2; chunks <= kMostChunks; ++chunks) {
    append(v1::SCHEDULE_INTERLEAVED, chunks, false);
  }
  for (const bool dw_detach : {false, true}) append(v1::SCHEDULE_DUALPIPEV, 0, dw_detach);
}

}  // namespace

std::vector<v1::Parallelism> Layouts(const v1::JobSpec& job, int devices) {
  const int microbatches = job.training().global_batch_size() / job.training().micro_batch_size();
  std::vector<v1::Parallelism> layouts;
  for (int pipeline = 1; pipeline <= job.model().num_layers(); ++pipeline) {
    if (devices % pipeline != 0) continue;
    const int stage_size = devices / pipeline;
    for (const int tensor : CommonDivisors(stage_size, job.model().num_kv_heads())) {
      const int data = stage_size / tensor;
      const int64_t tokens =
          int64_t{job.data().sequence_length()} * job.training().micro_batch_size();
      if (microbatches % data != 0 || tokens % tensor != 0) continue;
      for (const int expert : CommonDivisors(stage_size, job.model().moe().num_experts())) {
        v1::Parallelism mesh;
        mesh.set_data(data);
        mesh.set_tensor(tensor);
        mesh.set_pipeline(pipeline);
        mesh.set_expert(expert);
        AppendVariants(job, mesh, microbatches / data, layouts);
      }
    }
  }
  return layouts;
}

}  // namespace baton::planner
