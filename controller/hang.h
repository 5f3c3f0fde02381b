#ifndef BATON_CONTROLLER_HANG_H_
#define BATON_CONTROLLER_HANG_H_

#include <optional>
#include <span>
#include <string>

#include "absl/time/time.h"
#include "baton/v1/job.pb.h"
#include "baton/v1/worker.pb.h"

namespace baton::controller {

struct Hang {
  int rank;
  // Its process does not run at all.
  bool frozen;
  std::string message;
};

// Judges a gang by the newest heartbeat of each rank that is still at work. It has hung if a rank
// has been silent for `silence`, if no rank has progressed for the longest timeout among their
// phases, or if a save has stood still for its timeout. A report without an id means that nothing
// was heard yet, so the rank may be progressing.
std::optional<Hang> FindHang(std::span<const v1::RankHeartbeat* const> ranks,
                             const v1::Recovery& timeouts, absl::Duration silence);

// Such as "in step 7 (forward of microbatch 3)".
std::string Whereabouts(const v1::Heartbeat& heartbeat);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_HANG_H_
