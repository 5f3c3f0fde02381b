#ifndef BATON_WORKER_ENGINE_WORKER_LINK_H_
#define BATON_WORKER_ENGINE_WORKER_LINK_H_

#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/message_channel.h"
#include "baton/v1/engine.pb.h"

namespace baton::engine {

inline constexpr absl::Duration kHeartbeatPeriod = absl::Milliseconds(200);

// The rank's connection to the worker that started it. There is one, and it lives as long as the
// process. The process ends when the worker goes away.
class WorkerLink {
 public:
  // Empty if the process was not started by a worker.
  std::optional<v1::RankAssignment> ReceiveAssignment();

  // Starts the thread that takes later commands, and makes SIGINT and SIGTERM ask for a stop.
  void Listen();

  v1::Rendezvous AwaitRendezvous();
  static bool StopRequested();
  // The newest, or 0.
  int64_t save_request() const { return save_request_; }

  bool has_profile_request();
  // The newest, once.
  v1::Profile TakeProfileRequest();

  void Send(const v1::EngineEvent& event);
  // A step that follows closely on another waits for the next event, a heartbeat at the latest. For
  // one thread.
  void SendStep(const v1::StepMetrics& step);

 private:
  MessageChannel channel_{kEngineChannelFd};
  std::atomic<int64_t> save_request_ = 0;
  absl::Time last_step_ = absl::InfinitePast();
  absl::Mutex mutex_;
  std::optional<v1::Rendezvous> rendezvous_ ABSL_GUARDED_BY(mutex_);
  v1::Profile profile_request_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_WORKER_LINK_H_
