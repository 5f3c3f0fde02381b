#ifndef BATON_PLANNER_AUTOMATIC_H_
#define BATON_PLANNER_AUTOMATIC_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"

namespace baton::planner {

// What `parallelism: auto` may use.
struct Devices {
  // DEVICE_CPU or DEVICE_CUDA.
  v1::Device kind = v1::DEVICE_CUDA;
  int count = 1;
  // The bytes of one device; for the CPU, one rank's share of the machine.
  int64_t memory = 0;
  // How many share a machine. 0 means all.
  int per_node = 0;
};

// Returns the resolved `job` with the best concrete layout in place of its own, and
// nothing else changed. It uses as many of the devices as any layout that fits can. If none fits,
// it fails with ResourceExhausted and says by how much the closest misses.
absl::StatusOr<v1::JobSpec> WithBestLayout(const v1::JobSpec& job, const Devices& devices);

}  // namespace baton::planner

#endif  // BATON_PLANNER_AUTOMATIC_H_
