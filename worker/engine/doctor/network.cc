#include "worker/engine/doctor/network.h"

#include <ATen/ops/zeros.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <stdexcept>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/address.h"

namespace baton::engine {
namespace {

// NCCL has no call that tells.
void DescribeNccl(v1::NetworkMeasures& measures) {
  constexpr std::string_view kChoice = "Using network ";
  const char* path = std::getenv("NCCL_DEBUG_FILE");
  std::ifstream log(path == nullptr ? "" : path);
  std::string network;
  bool direct = false;
  for (std::string line; std::getline(log, line);) {
    if (const size_t at = line.find(kChoice); at != std::string::npos) {
      network = line.substr(at + kChoice.size());
    }
    direct = direct || absl::StrContains(line, "/GDRDMA");
  }
  measures.set_transport(
      network.empty() ? "NCCL"
                      : absl::StrCat("NCCL over ", network, direct ? " with GPUDirect RDMA" : ""));
  measures.set_nccl_on_sockets(network == "Socket");
}

class Stopwatch {
 public:
  Stopwatch(const comm::Communicator& group, at::Device device)
      : group_(group), token_(at::zeros({1}, device)) {}

  // Returns when all ranks have come this far.
  void Meet() const {
    group_.AllReduce(token_).Wait();
    AwaitDevice();
  }

  // The shortest time of several, the first of which may set up connections.
  double Best(int tries, absl::FunctionRef<comm::Pending()> start) const {
    double best = std::numeric_limits<double>::infinity();
    for (int i = 0; i < tries; ++i) {
      const auto began = std::chrono::steady_clock::now();
      start().Wait();
      AwaitDevice();
      const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
      best = std::min(best, took.count());
    }
    return best;
  }

  double Latency() const {
    constexpr int kTries = 20;
    // On one machine, a small sum would go through shared memory.
    return Best(kTries, [&] { return group_.AllReduceMax(token_); });
  }

 private:
  void AwaitDevice() const { token_.item(); }

  const comm::Communicator& group_;
  const at::Tensor token_;
};

constexpr int kTries = 4;

// A rank never sends while it receives, so that a slow link shows at its own two ends only.
double TimeRing(const comm::Communicator& group, const Stopwatch& watch, const at::Tensor& buffer) {
  const int size = group.size();
  // With an odd number of ranks, the last one and the first are neighbours.
  const auto turn_of = [&](int sender) {
    return size % 2 == 1 && sender == size - 1 ? 2 : sender % 2;
  };
  const int previous = (group.index() + size - 1) % size;
  const int next = (group.index() + 1) % size;
  double best = std::numeric_limits<double>::infinity();
  for (int round = 0; round < 3 * kTries; ++round) {
    watch.Meet();
    if (turn_of(group.index()) == round % 3) {
      group.Exchange({{next, buffer}}, {}).Wait();
    } else if (turn_of(previous) == round % 3) {
      best =
          std::min(best, watch.Best(1, [&] { return group.Exchange({}, {{previous, buffer}}); }));
    }
  }
  return best;
}

}  // namespace

void LogNcclChoices() {
  if (std::getenv("NCCL_DEBUG_FILE") != nullptr) return;
  // It has no name, so that it goes with the process however that ends.
  const int log = memfd_create("NCCL log", MFD_CLOEXEC);
  if (log < 0) return;
  setenv("NCCL_DEBUG", "INFO", /*replace=*/1);
  setenv("NCCL_DEBUG_FILE", absl::StrCat("/proc/self/fd/", log).c_str(), /*replace=*/1);
}

v1::NetworkMeasures MeasureNetwork(const comm::Communicator& group, at::Device device,
                                   const std::string& host) {
  const int size = group.size();
  if (size < 2) throw std::runtime_error("measuring the network takes a group of two or more");
  // Enough for a rate to level off, on the networks that each kind of device has.
  const int64_t elements = (device.is_cpu() ? 4 << 20 : 64 << 20) / size * size;
  const at::Tensor buffer = at::zeros({elements}, device);
  const at::Tensor received = at::zeros({elements}, device);
  const double bytes = buffer.nbytes();
  const double to_others = bytes * (size - 1) / size;

  const Stopwatch watch(group, device);
  v1::NetworkMeasures measures;
  measures.set_host(host);
  measures.set_latency_seconds(watch.Latency());
  measures.set_receive_bandwidth(bytes / TimeRing(group, watch, buffer));
  watch.Meet();
  measures.set_all_reduce_bandwidth(2 * to_others /
                                    watch.Best(kTries, [&] { return group.AllReduce(buffer); }));
  measures.set_all_to_all_bandwidth(
      to_others / watch.Best(kTries, [&] { return group.AllToAll(buffer, {}, received, {}); }));
  if (device.is_cuda()) {
    DescribeNccl(measures);
  } else {
    const std::string interface = InterfaceOf(host);
    measures.set_transport(
        absl::StrCat("Gloo over TCP", interface.empty() ? "" : " on ", interface));
  }
  return measures;
}

}  // namespace baton::engine
