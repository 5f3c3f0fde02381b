#ifndef BATON_CONTROLLER_RESTART_POLICY_H_
#define BATON_CONTROLLER_RESTART_POLICY_H_

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "baton/v1/store.pb.h"

namespace baton::controller {

// This many failures in a row at one step are the job's own.
inline constexpr int kMaxRepeats = 3;

// Adds `failure` to `streak`, and sets the back-off there. If the job should not restart, returns
// a line to add to the error, which is empty where the error says it all.
std::optional<std::string> CountFailure(const v1::JobError& failure, v1::Origin origin,
                                        int max_restarts, absl::Duration backoff, absl::Time now,
                                        v1::FailureStreak& streak);

// Such as "rank 2 on worker a (cuda:1): " and the first line of the message.
std::string Summarize(const v1::JobError& failure);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_RESTART_POLICY_H_
