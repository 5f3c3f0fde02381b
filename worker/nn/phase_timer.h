#ifndef BATON_WORKER_NN_PHASE_TIMER_H_
#define BATON_WORKER_NN_PHASE_TIMER_H_

#include <array>
#include <chrono>
#include <string_view>
#include <utility>

namespace baton::nn {

enum class Phase {
  kData,
  kForward,
  kBackward,
  kAllToAll,
  kPipelineWait,
  kGradientReduction,
  kOptimizer,
  kEvaluation,
  kCheckpoint,
};

// These are label values of a metric, so they never change.
inline constexpr std::array<std::string_view, 9> kPhaseNames = {
    "data",      "forward",    "backward",  "all_to_all", "pipeline_wait", "gradient_reduction",
    "optimizer", "evaluation", "checkpoint"};

// Divides one thread's wall time among the phases, without gaps.
class PhaseTimer {
 public:
  using Seconds = std::array<double, kPhaseNames.size()>;

  // Returns the phase that this ends.
  Phase Enter(Phase phase) {
    const Clock::time_point now = Clock::now();
    seconds_[static_cast<int>(phase_)] += std::chrono::duration<double>(now - since_).count();
    since_ = now;
    return std::exchange(phase_, phase);
  }

  // The time since the last call.
  Seconds Take() {
    Enter(phase_);
    return std::exchange(seconds_, {});
  }

 private:
  using Clock = std::chrono::steady_clock;

  Phase phase_ = Phase::kData;
  Clock::time_point since_ = Clock::now();
  Seconds seconds_ = {};
};

}  // namespace baton::nn

#endif  // BATON_WORKER_NN_PHASE_TIMER_H_
