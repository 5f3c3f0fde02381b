#ifndef BATON_CLI_LOCAL_MACHINE_H_
#define BATON_CLI_LOCAL_MACHINE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "baton/v1/engine.pb.h"
#include "baton/v1/job.pb.h"
#include "cli/checked_job.h"

namespace baton::cli {

struct DeviceChoice {
  v1::Device device;
  // Why GPUs that exist go unused, or "".
  std::string remark;
};

// Where `baton run` trains: on GPUs only if each rank can have its own.
absl::StatusOr<DeviceChoice> ChooseDevice(v1::Device wanted, int ranks,
                                          const v1::DeviceReport& report);

// Refuses a resolved CPU job whose ranks certainly cannot all fit in `memory_bytes`, which would
// otherwise end with the kernel killing processes of its choice. Activations are not counted.
absl::Status CheckFitsInMemory(const v1::JobSpec& job, int64_t memory_bytes);

// The memory that this process may use, and swap.
int64_t MachineMemoryBytes();

// These two take a valid job, and add to its problems if this machine cannot run it.

// Replaces `parallelism: auto` with the best layout of up to `most_ranks`, and says which it is.
// 0 means a rank a GPU, or one on the CPU.
void ChooseLayout(CheckedJob& job, int most_ranks, const v1::DeviceReport& devices);
// Fixes the device of a job with a concrete layout.
void FitToMachine(CheckedJob& job, const v1::DeviceReport& devices);

}  // namespace baton::cli

#endif  // BATON_CLI_LOCAL_MACHINE_H_
