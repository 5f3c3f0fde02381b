#include "controller/layout_cache.h"

#include <iterator>
#include <utility>

namespace baton::controller {

absl::StatusOr<v1::Parallelism> LayoutCache::Choose(const v1::Job& job,
                                                    const planner::Devices& devices) {
  const auto [entry, is_new] = answers_.try_emplace(
      {job.id(), devices.kind, devices.count, devices.memory, devices.per_node});
  Answer& answer = entry->second;
  answer.used = true;
  if (!is_new) return answer.layout;
  const absl::StatusOr<v1::JobSpec> planned = planner::WithBestLayout(job.spec(), devices);
  if (planned.ok()) {
    answer.layout = planned->parallelism();
  } else {
    answer.layout = planned.status();
  }
  return answer.layout;
}

void LayoutCache::ForgetUnused() {
  for (auto entry = answers_.begin(); entry != answers_.end();) {
    entry = std::exchange(entry->second.used, false) ? std::next(entry) : answers_.erase(entry);
  }
}

}  // namespace baton::controller
