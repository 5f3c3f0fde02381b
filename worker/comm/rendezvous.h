#ifndef BATON_WORKER_COMM_RENDEZVOUS_H_
#define BATON_WORKER_COMM_RENDEZVOUS_H_

#include <chrono>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <vector>

#include "absl/status/status.h"

namespace baton::comm {

// How long a rank waits for another. Only the controller can tell a slow rank from a hung one, so
// this is as good as for ever.
inline constexpr std::chrono::days kPeerTimeout(14);

// The key-value store that rank 0 hosts. Ranks find each other through it, and pass the few small
// host messages that are not tensors. Throws comm::Error. For one thread.
class Rendezvous {
 public:
  // For rank 0: listens on a free port of `host` alone. `run` names the job and the attempt, so
  // that a stray rank of another run can join no group.
  static Rendezvous Host(const std::string& host, const std::string& run, int ranks);
  static Rendezvous Join(const std::string& host, int port, const std::string& run, int rank,
                         int ranks);

  // Another connection to the same store, for another thread. `name` keeps its calls apart.
  Rendezvous Branch(const std::string& name) const;

  int port() const { return port_; }

  // A part of the store for one backend.
  c10::intrusive_ptr<c10d::Store> Section(const std::string& key) const;

  // Every rank calls these, in the same order.
  // Returns rank 0's value.
  std::string Broadcast(const std::string& value);
  // Returns all values by rank on rank 0, and nothing elsewhere.
  std::vector<std::string> Gather(const std::string& value);
  // Returns the error of the lowest rank that has one, on every rank.
  absl::Status Agree(const absl::Status& status);
  // Returns once this rank may exit without breaking another's last operation.
  void Leave();

 private:
  Rendezvous(const c10::intrusive_ptr<c10d::Store>& store, const std::string& run, int port,
             int rank, int ranks);

  c10::intrusive_ptr<c10d::Store> store_;
  int port_;
  int rank_;
  int ranks_;
  int calls_ = 0;
  // On rank 0: the keys of those since the last Gather.
  std::vector<std::string> broadcasts_;
};

}  // namespace baton::comm

#endif  // BATON_WORKER_COMM_RENDEZVOUS_H_
