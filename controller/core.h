#ifndef BATON_CONTROLLER_CORE_H_
#define BATON_CONTROLLER_CORE_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "controller/event_loop.h"
#include "controller/job_table.h"
#include "controller/policy.h"
#include "controller/supervisor.h"
#include "controller/watchers.h"

namespace baton::controller {

// The controller's state, the loop on which alone it may be used, and the threads that take slow
// work off that loop.
class Core {
 public:
  // An empty `state_dir` keeps the state in a temporary file.
  static absl::StatusOr<std::unique_ptr<Core>> Start(const std::string& state_dir,
                                                     const Policy& policy,
                                                     absl::Duration worker_grace);
  // Runs what is still queued.
  ~Core();

  EventLoop& loop() { return *loop_; }
  JobTable& jobs() { return *jobs_; }
  Supervisor& supervisor() { return *supervisor_; }
  Watchers& watchers() { return watchers_; }
  // How long ago the loop last finished a round, which it does at every sweep. Thread-safe.
  absl::Duration Stall() const { return absl::Now() - absl::FromUnixMicros(last_round_micros_); }

 private:
  Core() = default;

  Offload OffloadTo(std::optional<EventLoop>& thread);

  std::unique_ptr<JobTable> jobs_;
  std::unique_ptr<Supervisor> supervisor_;
  Watchers watchers_;
  std::atomic<int64_t> last_round_micros_ = absl::ToUnixMicros(absl::Now());
  // Only the loop uses these, and they post to it.
  std::optional<EventLoop> compiler_;
  std::optional<EventLoop> planner_;
  std::optional<EventLoop> loop_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_CORE_H_
