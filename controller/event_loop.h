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

  // Returns the longest wait until it must run again.
  using Round = absl::AnyInvocable<absl::Duration()>;

  // `after_batch` runs at the start, and after the tasks that were waiting together. The busier the
  // loop, the more work it shares: many events, one transaction.
  explicit EventLoop(Round after_batch = absl::InfiniteDuration);

  // Runs what is still queued.
  ~EventLoop();

  void Post(Task task);
  // Returns once `task` has run. Not for the loop's own thread.
  void Call(Task task);

 private:
  void Run(Round after_batch);
  bool HasWork() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return stopping_ || !tasks_.empty(); }

  absl::Mutex mutex_;
  std::vector<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_EVENT_LOOP_H_
