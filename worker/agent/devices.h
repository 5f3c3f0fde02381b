#ifndef BATON_WORKER_AGENT_DEVICES_H_
#define BATON_WORKER_AGENT_DEVICES_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "baton/v1/engine.pb.h"
#include "baton/v1/job.pb.h"

namespace baton::agent {

// Returns `engine_path`, or if that is empty the baton-engine beside the running executable, after
// checking that it can be run.
absl::StatusOr<std::string> FindEngine(const std::string& engine_path);

// Looks in the /dev below `root`.
bool HasGpuDeviceNodes(const std::string& root = "");

// Asks the engine (found as by FindEngine) which GPUs it can use. That takes half a second, so a
// machine without an NVIDIA device node gets its answer without asking.
absl::StatusOr<v1::DeviceReport> ProbeDevices(const std::string& engine_path = "");

// Runs `engine --probe` whatever device nodes there are.
absl::StatusOr<v1::DeviceReport> RunProbe(const std::string& engine);

// The bytes of the smallest of the first `slots` GPUs, or one CPU slot's share of the machine's.
int64_t SlotMemory(v1::Device device, int slots, const v1::DeviceReport& devices);

// How a worker shares out its machine.
struct SlotPlan {
  // CPU or CUDA.
  v1::Device device = v1::DEVICE_CPU;
  int slots = 1;
  // For each rank.
  int threads = 1;
  // With all slots in use there are more threads than cores, so idle threads must not spin.
  bool oversubscribed = false;
  // As from SlotMemory.
  int64_t memory = 0;
};

// `slots` and `threads` are 0 for their defaults.
absl::StatusOr<SlotPlan> PlanSlots(v1::Device device, int slots, int threads,
                                   const v1::DeviceReport& devices, int cores);

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_DEVICES_H_
