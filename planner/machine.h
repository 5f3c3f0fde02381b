#ifndef BATON_PLANNER_MACHINE_H_
#define BATON_PLANNER_MACHINE_H_

#include <cstdint>

#include "baton/v1/job.pb.h"

namespace baton::planner {

inline constexpr double kGiB = 1 << 30;

// What the planner assumes. Rates are those that one device sustains, in units a second.
struct Machine {
  // DEVICE_CPU or DEVICE_CUDA.
  v1::Device device = v1::DEVICE_CUDA;
  int devices = 1;
  int devices_per_node = 1;
  int64_t memory = 0;

  double flops = 0;
  double memory_bandwidth = 0;
  // Bytes sent to devices in the same node, and in others.
  double node_bandwidth = 0;
  double network_bandwidth = 0;
  // The seconds that even an empty collective takes.
  double latency = 0;

  // The rows that the busiest rank's experts receive, over the mean.
  double routing_skew = 1;
};

// Round figures for nodes of 8 H100s, or for CPU ranks of a few cores that share one node.
Machine DefaultMachine(v1::Device device, int devices, int64_t memory);

// Whether every group of `span` consecutive ranks lies in one node.
bool InsideNode(const Machine& machine, int span);

// What one rank sends, and how long that takes.
struct Traffic {
  double bytes = 0;
  double seconds = 0;

  Traffic& operator+=(const Traffic& other) {
    bytes += other.bytes;
    seconds += other.seconds;
    return *this;
  }
  Traffic operator*(double times) const { return {bytes * times, seconds * times}; }
};

// An all-gather or a reduce-scatter of `bytes` in all, among `ranks` that are `stride` apart.
Traffic Ring(const Machine& machine, double bytes, int ranks, int stride);

// Each of `ranks` consecutive ranks spreads `bytes` evenly over all of them.
Traffic AllToAll(const Machine& machine, double bytes, int ranks);

}  // namespace baton::planner

#endif  // BATON_PLANNER_MACHINE_H_
