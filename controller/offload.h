#ifndef BATON_CONTROLLER_OFFLOAD_H_
#define BATON_CONTROLLER_OFFLOAD_H_

#include <chrono>
#include <functional>
#include <future>
#include <utility>

#include "absl/functional/any_invocable.h"

namespace baton::controller {

// Runs work that is too slow for the supervisor's thread, and has Advance called afterwards.
using Offload = std::function<void(absl::AnyInvocable<void()>)>;

inline void RunAtOnce(absl::AnyInvocable<void()> work) { work(); }

// The result of offloaded work, which must own all that it uses.
template <typename Result>
class Offloaded {
 public:
  template <typename Work>
  Offloaded(const Offload& offload, Work work) {
    std::packaged_task<Result()> task(std::move(work));
    result_ = task.get_future();
    offload(std::move(task));
  }

  // Null until the work is done.
  const Result* get() const {
    const bool done = result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    return done ? &result_.get() : nullptr;
  }

 private:
  std::shared_future<Result> result_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_OFFLOAD_H_
