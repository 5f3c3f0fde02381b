#ifndef BATON_WORKER_AGENT_RANK_PROCESS_H_
#define BATON_WORKER_AGENT_RANK_PROCESS_H_

#include <sys/types.h>

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "base/message_channel.h"
#include "baton/v1/worker.pb.h"
#include "proto/rank_key.h"
#include "worker/agent/awake_clock.h"
#include "worker/agent/engine_file.h"
#include "worker/agent/outbox.h"
#include "worker/agent/output_log.h"
#include "worker/agent/vital_signs.h"

namespace baton::agent {

// One baton-engine child. Its events and output go to the outbox, and the last is always its exit.
// No call waits for the child, which may be frozen, except where it says so. Thread-safe.
class RankProcess {
 public:
  // What a worker's ranks share. It must outlive them.
  struct Context {
    EngineFile engine;
    std::map<std::string, std::string> environment;
    Outbox& outbox;
    AwakeClock clock;
  };

  RankProcess(Context& context, const v1::RankAssignment& assignment);

  // Kills the child and waits for it.
  ~RankProcess();

  // Passes on each command once, since the controller may repeat them.
  void Send(const v1::EngineCommand& command);
  void Kill();

  // Empty once the child is gone.
  std::optional<v1::RankHeartbeat> Heartbeat() const;

  // True before the exit reaches the outbox, so the slot is free when the controller hears of it.
  bool gone() const;
  // Waits until the exit is in the outbox. False if the deadline came first.
  bool AwaitExit(absl::Time deadline) const;

 private:
  void Run();
  absl::StatusOr<v1::RankExit> Supervise();
  v1::RankExit DescribeExit(int wait_status) const;
  void CopyOutput(int output, int ended, OutputLog& log);
  void WriteCommands(MessageChannel& channel);
  void ReadEvents(MessageChannel& channel);
  bool HasCommandOrIsGone() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return gone_ || !commands_.empty();
  }

  const RankKey key_;
  // For the log.
  const std::string label_;
  Context& context_;

  mutable absl::Mutex mutex_;
  std::deque<v1::EngineCommand> commands_ ABSL_GUARDED_BY(mutex_);
  // The newest request of each kind that was passed on. Only saves have more than one.
  std::map<v1::EngineCommand::CommandCase, int64_t> passed_on_ ABSL_GUARDED_BY(mutex_);
  VitalSigns signs_ ABSL_GUARDED_BY(mutex_);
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
