#ifndef BATON_SCHEDULES_ONE_F_ONE_B_H_
#define BATON_SCHEDULES_ONE_F_ONE_B_H_

#include <vector>

#include "baton/v1/program.pb.h"

namespace baton::schedules {

// One program a pipeline rank, with stage r on rank r. On one rank it is gradient accumulation.
std::vector<v1::Program> OneFOneB(int ranks, int microbatches);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_ONE_F_ONE_B_H_
