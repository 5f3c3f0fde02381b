#ifndef BATON_SPEC_SHRINK_H_
#define BATON_SPEC_SHRINK_H_

#include <vector>

#include "baton/v1/job.pb.h"

namespace baton::spec {

// The layouts that a resolved job may fall back on when it is short of slots, largest first: one
// for each `data` below its own, down to `min_data`, that shares the same microbatches evenly.
// `expert` is lowered where it must be. Empty without `min_data`.
std::vector<v1::Parallelism> SmallerLayouts(const v1::JobSpec& job);

}  // namespace baton::spec

#endif  // BATON_SPEC_SHRINK_H_
