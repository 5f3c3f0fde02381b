#ifndef BATON_CONTROLLER_LAYOUT_CACHE_H_
#define BATON_CONTROLLER_LAYOUT_CACHE_H_

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "controller/offload.h"
#include "planner/automatic.h"

namespace baton::controller {

// The planner's answers for waiting jobs, which are placed anew after every change and can take a
// second each to plan. For one thread at a time.
class LayoutCache {
 public:
  explicit LayoutCache(Offload offload) : offload_(std::move(offload)) {}

  // Unavailable until the planner has answered.
  absl::StatusOr<v1::Parallelism> Choose(const v1::JobSpec& job, const planner::Devices& devices);

  // Drops the answers that nobody asked for since the last call.
  void ForgetUnused();

 private:
  // The serialised job, and the devices.
  using Key = std::tuple<std::string, v1::Device, int, int64_t, int>;
  struct Answer {
    Offloaded<absl::StatusOr<v1::JobSpec>> planned;
    bool used = false;
  };

  const Offload offload_;
  std::map<Key, Answer> answers_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_LAYOUT_CACHE_H_
