#ifndef BATON_WORKER_AGENT_RANK_PROCESS_H_
#define BATON_WORKER_AGENT_RANK_PROCESS_H_

#include <sys/types.h>

#include <deque>
#include <set>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "base/message_channel.h"
#include "baton/v1/worker.pb.h"
#include "worker/agent/child_process.h"
#include "worker/agent/outbox.h"
#include "worker/agent/rank_key.h"

namespace baton::agent {

// One baton-engine child. Its events go to the outbox, and the last is always its exit. No call
// waits for the child, which may be frozen, except where it says so. Thread-safe.
class RankProcess {
 public:
  // `engine` needs no descriptors. `outbox` must outlive this object.
  RankProcess(Command engine, const v1::RankAssignment& assignment, Outbox& outbox);

  // Kills the child and waits for it.
  ~RankProcess();

  // Passes on the first command of each kind, since the controller may repeat them.
  void Send(const v1::EngineCommand& command);
  void Kill();

  // True before the exit reaches the outbox, so the slot is free when the controller hears of it.
  bool gone() const;
  // Waits until the exit is in the outbox. False if the deadline came first.
  bool AwaitExit(absl::Time deadline) const;

 private:
  void Run(Command engine);
  absl::StatusOr<v1::RankExit> Supervise(Command engine);
  void WriteCommands(MessageChannel& channel);
  void ReadEvents(MessageChannel& channel);
  bool HasCommandOrIsGone() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return gone_ || !commands_.empty();
  }

  const RankKey key_;
  // For the log.
  const std::string label_;
  Outbox& outbox_;

  mutable absl::Mutex mutex_;
  std::deque<v1::EngineCommand> commands_ ABSL_GUARDED_BY(mutex_);
  std::set<v1::EngineCommand::CommandCase> kinds_sent_ ABSL_GUARDED_BY(mutex_);
  // 0 until the child is started.
  pid_t pid_ ABSL_GUARDED_BY(mutex_) = 0;
  bool kill_requested_ ABSL_GUARDED_BY(mutex_) = false;
  bool gone_ ABSL_GUARDED_BY(mutex_) = false;

  absl::Notification exit_reported_;
  // Starts the child and outlives it.
  std::thread thread_;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_RANK_PROCESS_H_
