#ifndef BATON_BENCHMARKS_SCALE_SIMULATED_CLUSTER_H_
#define BATON_BENCHMARKS_SCALE_SIMULATED_CLUSTER_H_

#include <memory>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/notification.h"
#include "worker/agent/dial.h"

namespace baton::scale {

// Workers that speak the real protocol, each on a connection of its own, but start no process.
// Each sends a heartbeat a second for all its ranks. A job of kEndless steps reports one a second,
// with expert loads and a line of output. Any other must have one rank, and ends as fast as the
// controller reads.
class SimulatedCluster {
 public:
  static constexpr int kEndless = 1'000'000'000;

  SimulatedCluster(const agent::Dialer& dialer, int workers, int slots);
  ~SimulatedCluster();

  int CountWelcomed() const;
  // Why a stream has ended, if one has. They do not reconnect.
  absl::Status Health() const;

 private:
  class Worker;

  void Tick();

  std::vector<std::unique_ptr<Worker>> workers_;
  absl::Notification stopping_;
  std::thread ticker_;
};

}  // namespace baton::scale

#endif  // BATON_BENCHMARKS_SCALE_SIMULATED_CLUSTER_H_
