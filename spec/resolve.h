#ifndef BATON_SPEC_RESOLVE_H_
#define BATON_SPEC_RESOLVE_H_

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "spec/problems.h"

namespace baton::spec {

// Fills in every default and checks every rule. It reads the config of `model.init_from`, and looks
// at the names of the data files. Resolving a resolved job changes nothing, even on a machine that
// lacks those files. Paths must be absolute. Fails with InvalidArgument, one problem a line.
// With `parallelism: auto`, the layout holds only `automatic`, until a planner replaces it.
absl::StatusOr<v1::JobSpec> Resolve(const v1::JobSpec& job);

// The same, adding to `problems`. Only the keys that are still sound there can be relied on.
v1::JobSpec Resolve(v1::JobSpec job, Problems& problems);

// Fixes the device, which is DEVICE_CPU or DEVICE_CUDA, and the dtype if the job left it open.
v1::JobSpec OnDevice(v1::JobSpec resolved, v1::Device device);

}  // namespace baton::spec

#endif  // BATON_SPEC_RESOLVE_H_
