#include "planner/machine.h"

#include <algorithm>

namespace baton::planner {

Machine DefaultMachine(v1::Device device, int devices, int64_t memory) {
  const bool gpu = device == v1::DEVICE_CUDA;
  return {.device = device,
          .devices = devices,
          .devices_per_node = gpu ? 8 : devices,
          .memory = memory,
          .flops = gpu ? 400e12 : 0.1e12,
          .memory_bandwidth = gpu ? 2500e9 : 10e9,
          .node_bandwidth = gpu ? 300e9 : 2e9,
          .network_bandwidth = gpu ? 40e9 : 1e9,
          .latency = gpu ? 20e-6 : 200e-6,
          .routing_skew = 1.5};
}

bool InsideNode(const Machine& machine, int span) {
  return machine.devices <= machine.devices_per_node || machine.devices_per_node % span == 0;
}

Traffic Ring(const Machine& machine, double bytes, int ranks, int stride) {
  if (ranks == 1) return {};
  // The members in one node each lend the ring their link to the network.
  const int links = std::clamp(machine.devices_per_node / stride, 1, ranks);
  const double bandwidth =
      InsideNode(machine, ranks * stride)
          ? machine.node_bandwidth
          : std::min(machine.node_bandwidth, machine.network_bandwidth * links);
  const double sent = bytes * (ranks - 1) / ranks;
  return {sent, machine.latency + sent / bandwidth};
}

Traffic AllToAll(const Machine& machine, double bytes, int ranks) {
  if (ranks == 1) return {};
  // A group that straddles two nodes has at least one rank in the other.
  const int near =
      InsideNode(machine, ranks) ? ranks : std::min(ranks - 1, machine.devices_per_node);
  const double share = bytes / ranks;
  return {share * (ranks - 1),
          machine.latency + std::max(share * (near - 1) / machine.node_bandwidth,
                                     share * (ranks - near) / machine.network_bandwidth)};
}

}  // namespace baton::planner
