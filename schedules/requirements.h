#ifndef BATON_SCHEDULES_REQUIREMENTS_H_
#define BATON_SCHEDULES_REQUIREMENTS_H_

#include <optional>
#include <string>

#include "baton/v1/job.pb.h"

namespace baton::schedules {

// A rule of a schedule that a layout breaks.
struct BrokenRule {
  enum class Setting { kRanks, kChunks, kMicrobatches };

  // The one to change.
  Setting setting;
  // Such as "dualpipev on 4 pipeline ranks needs at least 7 microbatches (2 x ranks - 1)".
  std::string rule;
  // Every rule is a lower bound, so this value of the setting works, and so does any larger one.
  int nearest;
};

// `chunks` counts only for interleaved. `microbatches` are those of one data-parallel replica.
std::optional<BrokenRule> CheckSchedule(v1::Schedule schedule, int ranks, int chunks,
                                        int microbatches);

// The schedule runs any number of microbatches from this one up.
int FewestMicrobatches(v1::Schedule schedule, int ranks);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_REQUIREMENTS_H_
