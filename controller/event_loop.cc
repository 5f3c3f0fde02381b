#include "controller/event_loop.h"

#include <utility>

#include "absl/synchronization/notification.h"

namespace baton::controller {

EventLoop::EventLoop(Round after_batch) : thread_(&EventLoop::Run, this, std::move(after_batch)) {}

EventLoop::~EventLoop() {
  {
    absl::MutexLock lock(mutex_);
    stopping_ = true;
  }
  thread_.join();
}

void EventLoop::Post(Task task) {
  absl::MutexLock lock(mutex_);
  tasks_.push_back(std::move(task));
}

void EventLoop::Call(Task task) {
  absl::Notification done;
  Post([&] {
    task();
    done.Notify();
  });
  done.WaitForNotification();
}

void EventLoop::Run(Round after_batch) {
  absl::Duration patience;
  for (std::vector<Task> batch;; batch.clear()) {
    {
      absl::MutexLock lock(mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(this, &EventLoop::HasWork), patience);
      if (stopping_ && tasks_.empty()) return;
      batch.swap(tasks_);
    }
    for (Task& task : batch) task();
    patience = after_batch();
  }
}

}  // namespace baton::controller
