#ifndef BATON_CONTROLLER_LAYOUT_CACHE_H_
#define BATON_CONTROLLER_LAYOUT_CACHE_H_

#include <cstdint>
#include <map>
#include <string>
#include <tuple>

#include "absl/status/statusor.h"
#include "baton/v1/client.pb.h"
#include "planner/automatic.h"

namespace baton::controller {

// The planner's answers for waiting jobs, which are placed anew after every change and can take a
// second each to plan. For one thread at a time.
class LayoutCache {
 public:
  absl::StatusOr<v1::Parallelism> Choose(const v1::Job& job, const planner::Devices& devices);

  // Drops the answers that nobody asked for since the last call.
  void ForgetUnused();

 private:
  // The job's id, and the devices.
  using Key = std::tuple<std::string, v1::Device, int, int64_t, int>;
  struct Answer {
    absl::StatusOr<v1::Parallelism> layout;
    bool used = false;
  };

  std::map<Key, Answer> answers_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_LAYOUT_CACHE_H_
