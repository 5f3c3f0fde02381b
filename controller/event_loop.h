#ifndef BATON_CONTROLLER_EVENT_LOOP_H_
#define BATON_CONTROLLER_EVENT_LOOP_H_

#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace baton::controller {

// A thread that runs tasks in the order of posting, so that the state they share needs no lock.
// Thread-safe.
class EventLoop {
 public:
  using Task = absl::AnyInvocable<void()>;

  // `after_batch` runs after the tasks that were waiting together, and at least every `period`.
  // The busier the loop, the more work it shares: many events, one transaction.
  explicit EventLoop(Task after_batch = [] {}, absl::Duration period = absl::InfiniteDuration());

  // Runs what is still queued.
  ~EventLoop();

  void Post(Task task);
  // Returns once `task` has run. Not for the loop's own thread.
  void Call(Task task);

 private:
  void Run(Task after_batch, absl::Duration period);
  bool HasWork() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return stopping_ || !tasks_.empty(); }

  absl::Mutex mutex_;
  std::vector<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_EVENT_LOOP_H_
