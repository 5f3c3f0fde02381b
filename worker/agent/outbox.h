#ifndef BATON_WORKER_AGENT_OUTBOX_H_
#define BATON_WORKER_AGENT_OUTBOX_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "baton/v1/worker.pb.h"
#include "proto/rank_key.h"
#include "worker/agent/backlog.h"

namespace baton::agent {

// What the worker has to tell the controller, kept until it is acknowledged. Adding never waits for
// the network, so training goes on while the controller is away. Thread-safe.
class Outbox {
 public:
  // Steps that come within `step_pace` of the last one sent wait until then, or for another event.
  explicit Outbox(Backlog::Options options = {}, absl::Duration step_pace = absl::ZeroDuration())
      : step_pace_(step_pace), backlog_(std::move(options)) {}

  // Lists the rank in every hello until its exit is acknowledged. False if it is listed already.
  bool Hold(const RankKey& rank, int slot);

  // Splits or shortens an event that the controller would refuse for its size.
  void Add(const RankKey& rank, v1::EngineEvent event);
  // Ignores one without lines.
  void Add(const RankKey& rank, v1::RankOutput output);
  void Add(const RankKey& rank, v1::RankExit exit);
  // Unlike an event, it goes only to the present stream.
  void Answer(v1::Examined answer);
  // Tells the controller that the worker is shutting down, ahead of any event not yet sent.
  void Leave();

  void Acknowledge(int64_t sequence);
  bool HoldsRanks() const;

  // Starts over from the oldest event, and adds the ranks to `hello`.
  void OpenStream(v1::Hello& hello);
  // Waits for the stream's next message, which is a blank one if there is none within `timeout`,
  // or at times sooner. Empty after CloseStream.
  std::optional<v1::AttachRequest> Next(absl::Duration timeout);
  void CloseStream();

 private:
  // Returns the event's sequence number.
  int64_t Push(const RankKey& rank, v1::RankEvent event) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasEventsToSend() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool CanAnswerNext() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  const absl::Duration step_pace_;
  mutable absl::Mutex mutex_;
  std::map<RankKey, int> held_ ABSL_GUARDED_BY(mutex_);
  // The held ranks that have ended, by their exit's sequence number.
  std::map<int64_t, RankKey> exits_ ABSL_GUARDED_BY(mutex_);
  Backlog backlog_ ABSL_GUARDED_BY(mutex_);
  int64_t last_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  // Of the last event that is not a step.
  int64_t last_urgent_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t acknowledged_ ABSL_GUARDED_BY(mutex_) = 0;
  bool leaving_ ABSL_GUARDED_BY(mutex_) = false;

  bool stream_open_ ABSL_GUARDED_BY(mutex_) = false;
  // The last event that this stream has carried.
  int64_t sent_ ABSL_GUARDED_BY(mutex_) = 0;
  // By SteadyTime. Until then, Next is `pacing_`.
  absl::Duration steps_due_ ABSL_GUARDED_BY(mutex_);
  bool pacing_ ABSL_GUARDED_BY(mutex_) = false;
  bool leaving_sent_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<v1::Examined> answers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_OUTBOX_H_
