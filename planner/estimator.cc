#include "planner/estimator.h"

#include "planner/by_block.h"
#include "planner/work.h"
#include "schedules/mesh.h"
#include "schedules/sharding.h"

namespace baton::planner {

Memory Estimator::MemoryOf(const v1::JobSpec& job) {
  const v1::Parallelism& layout = job.parallelism();
  const int microbatches = MicrobatchesForMemory(job);
  std::vector<schedules::Order>& orders = orders_[{
      layout.pipeline(), layout.schedule(), layout.chunks(), layout.dw_detach(), microbatches}];
  if (orders.empty()) orders = schedules::TrainingOrders(layout, microbatches);
  return EstimateMemory(job, machine_, StatesOf(job), orders);
}

absl::StatusOr<Step> Estimator::StepOf(const v1::JobSpec& job) {
  return EstimateStep(job, machine_, CountWork(job, machine_, flops_), StatesOf(job));
}

double Estimator::LeastSecondsOf(const v1::JobSpec& job) const {
  return LeastSeconds(job, machine_, CountWork(job, machine_, flops_));
}

std::vector<const RankState*> Estimator::StatesOf(const v1::JobSpec& job) {
  const v1::Parallelism& layout = job.parallelism();
  const schedules::Mesh mesh(layout);
  // Ranks whose stages are alike hold the same, under any schedule.
  std::vector<Key> keys(layout.pipeline(), {layout.data(), layout.tensor(), layout.pipeline(),
                                            layout.expert(), layout.zero_stage()});
  for (int stage = 0; const schedules::Range& blocks : schedules::StageBlocks(job)) {
    Key& key = keys[mesh.OwnerOf(stage++)];
    key.push_back(static_cast<int>(blocks.size()));
    for (int block = static_cast<int>(blocks.begin); block < blocks.end; ++block) {
      const BlockKind kind = KindOf(job.model(), block);
      key.insert(key.end(), {static_cast<int>(kind.type), kind.decoder, kind.experts});
    }
    // These decide which ranks share T5's tables.
    if (IsT5(job.model())) {
      key.insert(key.end(), {layout.encoder_stages(), layout.schedule(), layout.chunks()});
    }
  }
  std::vector<const RankState*> states;
  for (int rank = 0; rank < layout.pipeline(); ++rank) {
    const auto [entry, is_new] = states_.try_emplace(keys[rank]);
    if (is_new) entry->second = CountState(job, machine_, rank);
    states.push_back(&entry->second);
  }
  return states;
}

}  // namespace baton::planner
