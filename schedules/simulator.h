#ifndef BATON_SCHEDULES_SIMULATOR_H_
#define BATON_SCHEDULES_SIMULATOR_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "schedules/orders.h"

namespace baton::schedules {

// What one microbatch costs on one stage, in any units of time and of memory.
struct StageCosts {
  double forward = 1;
  // Input and weight gradients together.
  double backward = 2;
  // The part of `backward` that can be put off.
  double weight_gradient = 1;
  // A forward and a backward run as a pair; by default their sum. A pair of two stages saves the
  // same share of its time as those stages do together.
  std::optional<double> pair = std::nullopt;

  // Held from the start of a forward to the end of its backward or input gradient.
  double activations = 1;
  // Held from the end of an input gradient to the end of its weight gradient.
  double deferred = 1;
};

struct Costs {
  // One a stage.
  std::vector<StageCosts> stages;
  // From the end of a task until another rank can use its result. Ranks compute meanwhile.
  double transfer = 0;
};

struct Interval {
  double start = 0;
  double end = 0;
};

struct RankTimeline {
  // One for each task of the rank's order.
  std::vector<Interval> tasks;
  double busy = 0;
  // The most that StageCosts::activations and StageCosts::deferred ever add up to.
  double peak_activations = 0;
};

struct Timeline {
  std::vector<RankTimeline> ranks;
  double makespan = 0;
  // The idle time of the busiest rank.
  double bubble = 0;

  double bubble_fraction() const { return makespan > 0 ? bubble / makespan : 0; }
};

// Starts each task as soon as its rank and its inputs allow, in time linear in the tasks. It
// verifies nothing, and fails only if a task's stage has no costs or its input never comes:
//
//   Simulate(TrainingOrders(layout, microbatches), {.stages = costs_of_each_stage})
absl::StatusOr<Timeline> Simulate(std::span<const Order> orders, const Costs& costs);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_SIMULATOR_H_
