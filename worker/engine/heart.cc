#include "worker/engine/heart.h"

#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace baton::engine {

Heart::Heart(WorkerLink& link) : link_(link) {
  Enter(v1::PHASE_STARTUP, 0, "starting");
  std::thread([this] {
    for (;; absl::SleepFor(kHeartbeatPeriod)) Beat();
  }).detach();
}

void Heart::Enter(v1::Phase phase, int64_t step, std::string_view operation) {
  const absl::MutexLock lock(mutex_);
  place_.set_phase(phase);
  place_.set_step(step);
  training_.Begin(operation);
}

void Heart::SetSaving(std::optional<int64_t> step) {
  const absl::MutexLock lock(mutex_);
  place_.clear_saving_step();
  if (step) place_.set_saving_step(*step);
}

void Heart::Beat() {
  v1::EngineEvent event;
  v1::Heartbeat& beat = *event.mutable_heartbeat();
  {
    const absl::MutexLock lock(mutex_);
    beat = place_;
  }
  const Activity::State training = training_.state();
  const Activity::State saving = saving_.state();
  // A rank that has paused for a save is doing whatever the save is.
  const bool paused = beat.phase() == v1::PHASE_SAVE && beat.has_saving_step();
  const Activity::State& shown = paused ? saving : training;
  beat.set_waiting(!shown.waiting_for.empty());
  beat.set_operation(beat.waiting() ? absl::StrCat(shown.operation, " (", shown.waiting_for, ")")
                                    : shown.operation);
  beat.set_progress(training.progress + (paused ? saving.progress : 0));
  beat.set_last_collective(training.last_collective);
  beat.set_collectives(training.collectives);
  beat.set_save_progress(saving.progress);
  if (!saving.waiting_for.empty()) beat.clear_saving_step();
  link_.Send(event);
}

}  // namespace baton::engine
