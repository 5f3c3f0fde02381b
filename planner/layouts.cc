#include "planner/layouts.h"

#include <cstdint>
#include <numeric>

#include "parameters/declaration.h"
#include "schedules/mesh.h"
#include "schedules/requirements.h"
#include "spec/encoder_stages.h"
#include "spec/layers.h"

namespace baton::planner {
namespace {

// More chunks take little more off the bubble, and each adds its messages.
constexpr int kMostChunks = 4;

std::vector<int> CommonDivisors(int a, int64_t b) {
  const int64_t common = std::gcd(a, b);
  std::vector<int> divisors;
  for (int i = 1; i <= common; ++i) {
    if (common % i == 0) divisors.push_back(i);
  }
  return divisors;
}

// The largest number that divides all that tensor ranks share.
int64_t TensorDivisor(const v1::JobSpec& job) {
  const v1::Model& model = job.model();
  const int64_t samples = job.training().micro_batch_size();
  int64_t divisor = model.num_kv_heads();
  for (const int64_t size :
       {samples * job.data().sequence_length(), samples * job.data().decoder_length(),
        int64_t{spec::HasDenseMlp(model) ? model.ffn_hidden_size() : 0},
        int64_t{model.moe().num_shared_experts()} * model.moe().expert_hidden_size()}) {
    divisor = std::gcd(divisor, size);
  }
  return divisor;
}

// Each way to run a pipeline of `ranks` that leaves every stage a layer.
std::vector<v1::Parallelism> Pipelines(v1::JobSpec job, int ranks) {
  std::vector<v1::Parallelism> pipelines;
  const auto append = [&](v1::Schedule schedule, int chunks, bool dw_detach) {
    v1::Parallelism& layout = *job.mutable_parallelism();
    layout.Clear();
    layout.set_pipeline(ranks);
    layout.set_schedule(schedule);
    layout.set_dw_detach(dw_detach);
    if (chunks > 0) layout.set_chunks(chunks);
    if (schedules::Mesh(layout).stages() > Blocks(job.model()).main_layers()) return;
    if (IsT5(job.model()) && ranks > 1) {
      layout.set_encoder_stages(spec::BalancedEncoderStages(job));
    }
    pipelines.push_back(layout);
  };
  append(v1::SCHEDULE_1F1B, 0, false);
  if (ranks == 1) return pipelines;
  append(v1::SCHEDULE_ZERO_BUBBLE, 0, false);
  for (int chunks = 2; chunks <= kMostChunks; ++chunks) {
    append(v1::SCHEDULE_INTERLEAVED, chunks, false);
  }
  for (const bool dw_detach : {false, true}) append(v1::SCHEDULE_DUALPIPEV, 0, dw_detach);
  return pipelines;
}

void AppendZeroStages(const v1::JobSpec& job, const v1::Parallelism& layout,
                      std::vector<v1::Parallelism>& layouts) {
  for (const int stage : {1, 0, 2, 3}) {
    if (stage != 1 && layout.data() * layout.tensor() == 1) continue;
    if (stage >= 2 && layout.pipeline() > 1) continue;
    v1::Parallelism& variant = layouts.emplace_back(layout);
    variant.set_zero_stage(stage);
    if (stage < 2 && job.parallelism().has_bucket_size()) {
      variant.set_bucket_size(job.parallelism().bucket_size());
    }
  }
}

}  // namespace

std::vector<v1::Parallelism> Layouts(const v1::JobSpec& job, int devices) {
  const int microbatches = job.training().global_batch_size() / job.training().micro_batch_size();
  std::vector<v1::Parallelism> layouts;
  for (int ranks = 1; ranks <= Blocks(job.model()).main_layers(); ++ranks) {
    if (devices % ranks != 0) continue;
    const int stage_size = devices / ranks;
    std::vector<v1::Parallelism> pipelines;
    for (const int tensor : CommonDivisors(stage_size, TensorDivisor(job))) {
      const int data = stage_size / tensor;
      if (microbatches % data != 0) continue;
      if (pipelines.empty()) pipelines = Pipelines(job, ranks);
      for (const int expert : CommonDivisors(stage_size, spec::ExpertDivisor(job.model()))) {
        for (v1::Parallelism layout : pipelines) {
          if (schedules::CheckSchedule(layout.schedule(), ranks, layout.chunks(),
                                       microbatches / data)) {
            continue;
          }
          layout.set_data(data);
          layout.set_tensor(tensor);
          layout.set_expert(expert);
          AppendZeroStages(job, layout, layouts);
        }
      }
    }
  }
  return layouts;
}

}  // namespace baton::planner
