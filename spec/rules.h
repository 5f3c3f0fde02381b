#ifndef BATON_SPEC_RULES_H_
#define BATON_SPEC_RULES_H_

#include "baton/v1/job.pb.h"
#include "spec/problems.h"

namespace baton::spec {

// The default of model.init_std.
inline constexpr double kUsualStd = 0.02;

inline constexpr int kDefaultGlobalBatch = 32;
inline constexpr int kDefaultMicroBatch = 4;
inline constexpr int kLargestBatch = 1 << 22;

// The steps of resolving a job, in the order in which they run. Each skips what is in doubt, and
// puts in doubt what it then cannot derive.

// The lengths of lists and text, and fields from a newer client. Removes what it refuses.
void CheckSizes(v1::JobSpec& job, Problems& problems);
// Every number that is set, on its own. The limits keep later arithmetic from overflowing.
void CheckRanges(const v1::JobSpec& job, Problems& problems);
// Options of the job file format that this release cannot honour.
void RefuseUnsupported(const v1::JobSpec& job, Problems& problems);

// These fill in the defaults that depend on other keys, and check the rules between keys.
void ResolveData(v1::JobSpec& job, Problems& problems);
// `given` is the job before it inherited from init_from.
void ResolveModel(const v1::JobSpec& given, v1::JobSpec& job, Problems& problems);
// The layout and the batch sizes. Each error ends with the nearest setting that works.
void ResolveLayout(v1::JobSpec& job, Problems& problems);
void CheckTraining(const v1::JobSpec& job, Problems& problems);
void ResolveOptimizer(v1::JobSpec& job, Problems& problems);

}  // namespace baton::spec

#endif  // BATON_SPEC_RULES_H_
