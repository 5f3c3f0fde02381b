#include "base/activity.h"

#include <utility>

#include "absl/time/clock.h"

namespace baton {
namespace {

thread_local Activity* scoped = nullptr;

}  // namespace

Activity& Activity::Current() {
  static auto* const process = new Activity;
  return scoped != nullptr ? *scoped : *process;
}

Activity::Scope::Scope(Activity& activity) : outer_(std::exchange(scoped, &activity)) {}

Activity::Scope::~Scope() { scoped = outer_; }

Activity::Waiting::Waiting(std::string_view operation) {
  const absl::MutexLock lock(activity_.mutex_);
  if (activity_.open_waits_++ > 0) return;
  activity_.state_.waiting_for = operation;
  activity_.wait_start_ = absl::Now();
}

Activity::Waiting::~Waiting() {
  activity_.Tick();
  const absl::MutexLock lock(activity_.mutex_);
  if (--activity_.open_waits_ > 0) return;
  activity_.state_.waiting_for.clear();
  activity_.waited_ += absl::Now() - activity_.wait_start_;
}

void Activity::Begin(std::string_view operation) {
  Tick();
  const absl::MutexLock lock(mutex_);
  state_.operation = operation;
}

void Activity::CountCollective(std::string_view description) {
  Tick();
  const absl::MutexLock lock(mutex_);
  state_.last_collective = description;
  ++state_.collectives;
}

Activity::State Activity::state() const {
  const absl::MutexLock lock(mutex_);
  State state = state_;
  state.progress = progress_;
  return state;
}

absl::Duration Activity::waited() const {
  const absl::MutexLock lock(mutex_);
  return waited_;
}

}  // namespace baton
