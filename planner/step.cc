#include "planner/step.h"

#include <algorithm>
#include <vector>

#include "base/status_macros.h"
#include "planner/shapes.h"
#include "planner/work.h"
#include "schedules/mesh.h"
#include "schedules/orders.h"
#include "schedules/simulator.h"

namespace baton::planner {
namespace {

// AdamW reads the gradient twice, reads and writes its three fp32 tensors, and writes the weight.
constexpr double kBytesPerUpdate = 2 * 4 + 2 * 3 * 4 + 2;

schedules::StageCosts CostsOf(const StageWork& work, const Machine& machine) {
  const auto own = [&](const PassWork& pass) {
    return pass.flops / machine.flops + pass.tensor.seconds;
  };
  return {.forward = own(work.forward) + work.forward.expert.seconds,
          .backward = own(work.backward) + work.backward.expert.seconds,
          .weight_gradient = work.weight_gradient_flops / machine.flops,
          // Each half of a pair computes during the other's all-to-alls.
          .pair = std::max(own(work.forward) + own(work.backward),
                           work.forward.expert.seconds + work.backward.expert.seconds)};
}

// One microbatch's passes through all the stages of one pipeline rank.
struct RankLoad {
  PassWork work;
  double forward = 0;
  double backward = 0;
  double message_bytes = 0;
};

std::vector<RankLoad> LoadsOf(const v1::JobSpec& job, const Machine& machine,
                              std::span<const StageWork> stages) {
  const schedules::Mesh mesh(job.parallelism());
  std::vector<RankLoad> loads(job.parallelism().pipeline());
  for (int stage = 0; stage < mesh.stages(); ++stage) {
    RankLoad& load = loads[mesh.OwnerOf(stage)];
    load.work += stages[stage].forward;
    load.work += stages[stage].backward;
    const schedules::StageCosts costs = CostsOf(stages[stage], machine);
    load.forward += costs.forward;
    load.backward += costs.backward;
    if (stage > 0 && mesh.OwnerOf(stage - 1) != mesh.OwnerOf(stage)) {
      load.message_bytes += stages[stage - 1].output_bytes;
      loads[mesh.OwnerOf(stage - 1)].message_bytes += stages[stage - 1].output_bytes;
    }
  }
  return loads;
}

// A step's reductions and gathers, with the seconds that the passes leave exposed.
Traffic DataTraffic(const v1::JobSpec& job, const RankState& state, const RankLoad& load) {
  const auto during = [&](Traffic traffic, double pass) {
    // One bucket, the first gathered or the last reduced, has nothing to hide behind.
    traffic.seconds =
        std::max(traffic.seconds - pass, traffic.seconds / std::max(1, state.shared_buckets));
    return traffic;
  };
  const int stage = job.parallelism().zero_stage();
  Traffic backward = state.reduction;
  if (stage >= 3) backward += state.gather;
  Traffic total = during(backward, load.backward) * (stage >= 2 ? schedules::Microbatches(job) : 1);
  total +=
      stage >= 3 ? during(state.gather, load.forward) * schedules::Microbatches(job) : state.gather;
  return total;
}

}  // namespace

absl::StatusOr<Step> EstimateStep(const v1::JobSpec& job, const Machine& machine,
                                  std::span<const StageWork> stages,
                                  std::span<const RankState* const> states) {
  const v1::Parallelism& layout = job.parallelism();
  const int microbatches = schedules::Microbatches(job);
  // The simulator has one time for every transfer.
  const double message = std::ranges::max(stages, {}, &StageWork::output_bytes).output_bytes;
  schedules::Costs costs;
  for (const StageWork& stage : stages) costs.stages.push_back(CostsOf(stage, machine));
  costs.transfer = machine.latency + message / (InsideNode(machine, schedules::WorldSize(layout))
                                                    ? machine.node_bandwidth
                                                    : machine.network_bandwidth);
  ASSIGN_OR_RETURN(const schedules::Timeline timeline,
                   schedules::Simulate(schedules::TrainingOrders(layout, microbatches), costs));

  const std::vector<RankLoad> loads = LoadsOf(job, machine, stages);
  Step step;
  Step::Seconds& seconds = step.seconds;
  seconds.bubble = timeline.bubble;
  for (int rank = 0; rank < layout.pipeline(); ++rank) {
    const RankLoad& load = loads[rank];
    const double flops = load.work.flops * microbatches;
    step.flops += flops * layout.data() * layout.tensor();
    const double busy = timeline.ranks[rank].busy;
    if (busy > seconds.compute + seconds.layer_communication) {
      seconds.compute = std::min(busy, flops / machine.flops);
      seconds.layer_communication = busy - seconds.compute;
    }
    const Traffic data = DataTraffic(job, *states[rank], load);
    seconds.data_communication = std::max(seconds.data_communication, data.seconds);
    seconds.optimizer = std::max(
        seconds.optimizer, states[rank]->updated * kBytesPerUpdate / machine.memory_bandwidth);
    const Step::Bytes sent = {.tensor = load.work.tensor.bytes * microbatches,
                              .expert = load.work.expert.bytes * microbatches,
                              .pipeline = load.message_bytes * microbatches,
                              .data = data.bytes};
    if (sent.total() > step.sent.total()) step.sent = sent;
  }
  return step;
}

double LeastSeconds(const v1::JobSpec& job, const Machine& machine,
                    std::span<const StageWork> stages) {
  const schedules::Mesh mesh(job.parallelism());
  const bool pairs = job.parallelism().schedule() == v1::SCHEDULE_DUALPIPEV;
  std::vector<double> busy(job.parallelism().pipeline());
  for (int stage = 0; const StageWork& work : stages) {
    const schedules::StageCosts costs = CostsOf(work, machine);
    const double apart = costs.forward + costs.backward;
    busy[mesh.OwnerOf(stage++)] += pairs ? costs.pair.value_or(apart) : apart;
  }
  return std::ranges::max(busy) * schedules::Microbatches(job);
}

}  // namespace baton::planner
