#ifndef BATON_PLANNER_LAYOUTS_H_
#define BATON_PLANNER_LAYOUTS_H_

#include <vector>

#include "baton/v1/job.pb.h"

namespace baton::planner {

// Every layout of exactly `devices` ranks that divides the model and the batch of the resolved
// `job`, simplest first. Of layouts that would run the same program, only one is there. Stages are
// as even as they can be, and the job's bucket size is kept. spec::Resolve has the last word.
std::vector<v1::Parallelism> Layouts(const v1::JobSpec& job, int devices);

}  // namespace baton::planner

#endif  // BATON_PLANNER_LAYOUTS_H_
