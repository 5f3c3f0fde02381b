#ifndef BATON_PLANNER_DESCRIBE_H_
#define BATON_PLANNER_DESCRIBE_H_

#include <string>

#include "baton/v1/job.pb.h"
#include "planner/machine.h"
#include "planner/search.h"

namespace baton::planner {

// Such as "data 4, tensor 1, pipeline 2 (1f1b), expert 4, ZeRO 1, recompute none".
std::string DescribeLayout(const v1::JobSpec& job);
// Such as "1f1b", "interleaved x2" or "dualpipev + dw_detach".
std::string DescribeSchedule(const v1::Parallelism& layout);
// Says that nothing fits, and by how much `closest` misses.
std::string DescribeMiss(const Estimate& closest, const Machine& machine);

}  // namespace baton::planner

#endif  // BATON_PLANNER_DESCRIBE_H_
