#ifndef BATON_CONTROLLER_WORKER_POOL_H_
#define BATON_CONTROLLER_WORKER_POOL_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "baton/v1/worker.pb.h"
#include "proto/rank_key.h"

namespace baton::controller {

// The controller's end of one worker's stream. Neither call blocks, and both do nothing once
// it is closed.
class WorkerLink {
 public:
  virtual ~WorkerLink() = default;
  virtual void Send(v1::AttachResponse message) = 0;
  virtual void Close(const absl::Status& reason) = 0;
};

struct Worker {
  std::string name;
  std::string node;
  std::string build;
  int job_version = 0;
  bool can_examine = false;
  v1::Device device = v1::DEVICE_UNSPECIFIED;
  // 0 until it has connected to this controller process.
  int slots = 0;
  int64_t slot_memory = 0;
  // Null while the worker is away.
  WorkerLink* link = nullptr;
  bool leaving = false;
  // Its last message, or the end of its stream.
  absl::Time last_contact;
  // The slot of each rank whose process may exist there.
  std::map<RankKey, int> ranks;
  // The last event that arrived on this stream.
  int64_t received = 0;
  // It was counted as lost, and has not been back since.
  bool counted_lost = false;
};

// The workers, what occupies their slots, and what they are owed. For one thread at a time.
class WorkerPool {
 public:
  static constexpr absl::Duration kHeartbeatPeriod = absl::Seconds(1);

  // Null if the worker is unknown.
  Worker* Find(const std::string& id);
  const std::map<std::string, Worker>& workers() const { return workers_; }

  // Notes a worker that a recovered job runs on, and that has yet to reconnect.
  Worker& Expect(const std::string& id, const std::string& name, absl::Time now);

  // Checks the hello and welcomes the worker, closing any older link of its.
  absl::Status Attach(const v1::Hello& hello, WorkerLink* link, absl::Time now);
  // Forgets the worker unless it has ranks.
  void Detach(const std::string& id, absl::Time now);
  // Removes and returns the workers that have been away for `grace`, or whose heartbeat is that
  // late. Their links are closed.
  std::map<std::string, Worker> RemoveLost(absl::Duration grace, absl::Time now);
  // Counts a worker that jobs must do without, once, unless it had said that it would go.
  void CountLoss(const std::string& id);
  int64_t losses() const { return losses_; }
  // The controller did not listen for this long, which is no worker's fault.
  void Excuse(absl::Duration pause, absl::Time now);

  // Notes an event, to be acknowledged once it is stored.
  void Received(const std::string& id, const v1::RankEvent& event);
  // The worker takes no more ranks, and is released once its present ones are gone.
  void Leave(const std::string& id);
  // Call only when all that was received is stored. Unless `all`, it only releases workers that
  // have left, because a message for every step would be waste.
  void Acknowledge(bool all);

 private:
  std::map<std::string, Worker> workers_;
  // The ids of connected workers with events to acknowledge, and of those that are leaving.
  std::set<std::string> owed_;
  std::set<std::string> leaving_;
  // The idle workers that went without a word, by id. They count as lost unless they come back.
  std::map<std::string, absl::Time> missed_since_;
  int64_t losses_ = 0;
};

// Commands about one rank.
v1::AttachResponse KillCommand(const RankKey& rank);
v1::AttachResponse StopCommand(const RankKey& rank);
v1::AttachResponse SaveCommand(const RankKey& rank, int64_t request);
v1::AttachResponse ProfileCommand(const RankKey& rank, const v1::Profile& profile);
v1::AttachResponse RendezvousCommand(const RankKey& rank, const v1::Rendezvous& rendezvous);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_WORKER_POOL_H_
