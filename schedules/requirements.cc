#include "schedules/requirements.h"

#include "absl/strings/str_format.h"

namespace baton::schedules {

std::optional<BrokenRule> CheckSchedule(v1::Schedule schedule, int ranks, int chunks,
                                        int microbatches) {
  using enum BrokenRule::Setting;
  const bool dualpipev = schedule == v1::SCHEDULE_DUALPIPEV;
  if (dualpipev && ranks < 2) {
    return BrokenRule{kRanks, "dualpipev needs at least 2 pipeline ranks", 2};
  }
  if (ranks < 1) return BrokenRule{kRanks, "a schedule needs at least 1 pipeline rank", 1};
  if (schedule == v1::SCHEDULE_INTERLEAVED && chunks < 2) {
    return BrokenRule{kChunks, "interleaved needs at least 2 chunks a rank", 2};
  }
  const int fewest = FewestMicrobatches(schedule, ranks);
  if (microbatches >= fewest) return std::nullopt;
  if (!dualpipev) return BrokenRule{kMicrobatches, "a step needs at least 1 microbatch", fewest};
  return BrokenRule{kMicrobatches,
                    absl::StrFormat("dualpipev on %d pipeline ranks needs at least %d microbatches "
                                    "(2 x ranks - 1)",
                                    ranks, fewest),
                    fewest};
}

int FewestMicrobatches(v1::Schedule schedule, int ranks) {
  return schedule == v1::SCHEDULE_DUALPIPEV ? 2 * ranks - 1 : 1;
}

}  // namespace baton::schedules
