#ifndef BATON_WORKER_ENGINE_HEART_H_
#define BATON_WORKER_ENGINE_HEART_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "base/activity.h"
#include "baton/v1/engine.pb.h"
#include "worker/engine/worker_link.h"

namespace baton::engine {

// Tells the worker what the rank is doing. It lives as long as the process. Thread-safe.
class Heart {
 public:
  // Starts the thread that beats.
  explicit Heart(WorkerLink& link);

  void Enter(v1::Phase phase, int64_t step, std::string_view operation);
  void SetSaving(std::optional<int64_t> step);
  // Apart from training's, so that neither hides the other's hang.
  Activity& saving() { return saving_; }

  void Beat();

 private:
  WorkerLink& link_;
  Activity& training_ = Activity::Current();
  Activity saving_;
  absl::Mutex mutex_;
  v1::Heartbeat place_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_HEART_H_
