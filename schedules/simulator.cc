#include "schedules/simulator.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/strings/str_cat.h"

namespace baton::schedules {
namespace {

double Duration(const Task& task, std::span<const StageCosts> stages) {
  const StageCosts& forward = stages[task.forward.stage];
  const StageCosts& backward = stages[task.backward.stage];
  switch (task.kind) {
    case Task::Kind::kForward:
      return forward.forward;
    case Task::Kind::kBackward:
      return backward.backward;
    case Task::Kind::kInputGradient:
      return backward.backward - backward.weight_gradient;
    case Task::Kind::kWeightGradient:
      return backward.weight_gradient;
    case Task::Kind::kPair: {
      double apart = 0;
      double together = 0;
      for (const StageCosts* stage : {&forward, &backward}) {
        apart += stage->forward + stage->backward;
        together += stage->pair.value_or(stage->forward + stage->backward);
      }
      return apart > 0 ? (forward.forward + backward.backward) * together / apart : together / 2;
    }
  }
  ABSL_UNREACHABLE();
}

double PeakActivations(const Order& order, std::span<const StageCosts> stages) {
  double held = 0;
  double peak = 0;
  for (const Task& task : order) {
    if (task.has_forward()) held += stages[task.forward.stage].activations;
    peak = std::max(peak, held);
    const StageCosts& stage = stages[task.backward.stage];
    if (task.has_input_gradient()) held -= stage.activations;
    if (task.kind == Task::Kind::kInputGradient) held += stage.deferred;
    if (task.kind == Task::Kind::kWeightGradient) held -= stage.deferred;
  }
  return peak;
}

// Runs each rank until it lacks an input, and again once that input has been made.
class Simulation {
 public:
  Simulation(std::span<const Order> orders, const Costs& costs, int microbatches)
      : orders_(orders),
        costs_(costs),
        microbatches_(microbatches),
        results_(2 * costs.stages.size() * microbatches),
        ranks_(orders.size()),
        runnable_(orders.size()) {
    std::iota(runnable_.begin(), runnable_.end(), 0);
  }

  std::vector<RankTimeline> Run() && {
    while (!runnable_.empty()) {
      const int rank = runnable_.back();
      runnable_.pop_back();
      while (ranks_[rank].tasks.size() < orders_[rank].size() && RunNextTask(rank)) {
      }
    }
    return std::move(ranks_);
  }

 private:
  static constexpr int kNobody = -1;

  // What a stage passes on for one microbatch, in one direction.
  struct Result {
    double time = 0;
    int maker = kNobody;
    int waiter = kNobody;
  };

  Result& ResultOf(int stage, int microbatch, bool gradient) {
    return results_[(static_cast<size_t>(stage) * microbatches_ + microbatch) * 2 + gradient];
  }

  bool RunNextTask(int rank) {
    RankTimeline& timeline = ranks_[rank];
    const Task& task = orders_[rank][timeline.tasks.size()];
    double start = timeline.tasks.empty() ? 0 : timeline.tasks.back().end;
    const auto await = [&](Result& input) {
      if (input.maker == kNobody) input.waiter = rank;
      start = std::max(start, input.time + (input.maker == rank ? 0 : costs_.transfer));
      return input.maker != kNobody;
    };
    const auto& [forward_stage, forward_microbatch] = task.forward;
    const auto& [backward_stage, backward_microbatch] = task.backward;
    if (task.has_forward() && forward_stage > 0 &&
        !await(ResultOf(forward_stage - 1, forward_microbatch, /*gradient=*/false))) {
      return false;
    }
    if (task.has_input_gradient() && backward_stage + 1 < std::ssize(costs_.stages) &&
        !await(ResultOf(backward_stage + 1, backward_microbatch, /*gradient=*/true))) {
      return false;
    }

    const double duration = Duration(task, costs_.stages);
    timeline.tasks.push_back({start, start + duration});
    timeline.busy += duration;
    const auto publish = [&](Result& output) {
      if (output.waiter != kNobody) runnable_.push_back(output.waiter);
      output = {.time = start + duration, .maker = rank};
    };
    if (task.has_forward()) {
      publish(ResultOf(forward_stage, forward_microbatch, /*gradient=*/false));
    }
    if (task.has_input_gradient()) {
      publish(ResultOf(backward_stage, backward_microbatch, /*gradient=*/true));
    }
    return true;
  }

  const std::span<const Order> orders_;
  const Costs& costs_;
  const int microbatches_;
  std::vector<Result> results_;
  std::vector<RankTimeline> ranks_;
  std::vector<int> runnable_;
};

}  // namespace

absl::StatusOr<Timeline> Simulate(std::span<const Order> orders, const Costs& costs) {
  int microbatches = 0;
  for (const Order& order : orders) {
    for (const Task& task : order) {
      if (std::max(task.forward.stage, task.backward.stage) >= std::ssize(costs.stages)) {
        return absl::InternalError(absl::StrCat("no costs for the stage of ", Notation(task)));
      }
      microbatches =
          std::max({microbatches, task.forward.microbatch + 1, task.backward.microbatch + 1});
    }
  }

  Timeline timeline{.ranks = Simulation(orders, costs, microbatches).Run()};
  double busiest = 0;
  for (int rank = 0; rank < std::ssize(orders); ++rank) {
    RankTimeline& ran = timeline.ranks[rank];
    if (ran.tasks.size() < orders[rank].size()) {
      return absl::InternalError(absl::StrCat("pipeline rank ", rank, " never gets the input of ",
                                              Notation(orders[rank][ran.tasks.size()])));
    }
    ran.peak_activations = PeakActivations(orders[rank], costs.stages);
    if (!ran.tasks.empty()) timeline.makespan = std::max(timeline.makespan, ran.tasks.back().end);
    busiest = std::max(busiest, ran.busy);
  }
  timeline.bubble = timeline.makespan - busiest;
  return timeline;
}

}  // namespace baton::schedules
