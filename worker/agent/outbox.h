#ifndef BATON_WORKER_AGENT_OUTBOX_H_
#define BATON_WORKER_AGENT_OUTBOX_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "baton/v1/worker.pb.h"
#include "worker/agent/rank_key.h"

namespace baton::agent {

// What the worker has to tell the controller, kept until it is acknowledged. Adding never waits for
// the network, so training goes on while the controller is away. Thread-safe.
class Outbox {
 public:
  // Lists the rank in every hello until its exit is acknowledged. False if it is listed already.
  bool Hold(const RankKey& rank, int slot);

  void Add(const RankKey& rank, v1::EngineEvent event);
  void Add(const RankKey& rank, v1::RankExit exit);
  // Tells the controller that the worker is shutting down, ahead of any event not yet sent.
  void Leave();

  void Acknowledge(int64_t sequence);
  bool HoldsRanks() const;

  // Starts over from the oldest event, and adds the ranks to `hello`.
  void OpenStream(v1::Hello& hello);
  // Waits for the stream's next message. Empty after CloseStream.
  std::optional<v1::AttachRequest> Next();
  void CloseStream();

 private:
  v1::RankEvent& NewEvent(const RankKey& rank) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool CanAnswerNext() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  mutable absl::Mutex mutex_;
  std::map<RankKey, int> held_ ABSL_GUARDED_BY(mutex_);
  // With consecutive sequence numbers, up to last_sequence_.
  std::deque<v1::RankEvent> events_ ABSL_GUARDED_BY(mutex_);
  int64_t last_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  bool leaving_ ABSL_GUARDED_BY(mutex_) = false;

  bool stream_open_ ABSL_GUARDED_BY(mutex_) = false;
  // How many of events_ this stream has carried.
  size_t sent_ ABSL_GUARDED_BY(mutex_) = 0;
  bool leaving_sent_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_OUTBOX_H_
