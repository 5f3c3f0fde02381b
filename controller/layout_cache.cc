#include "controller/layout_cache.h"

#include <algorithm>
#include <iterator>

namespace baton::controller {

absl::StatusOr<v1::Parallelism> LayoutCache::Choose(const v1::JobSpec& job,
                                                    const planner::Devices& devices) {
  absl::Status busy = absl::UnavailableError("its layout is being chosen");
  Key key = {job.SerializeAsString(), devices.kind, devices.count, devices.memory,
             devices.per_node};
  auto entry = answers_.find(key);
  if (entry == answers_.end()) {
    // While workers arrive, questions would come faster than answers.
    const auto unanswered = [](const auto& other) { return other.second.planned.get() == nullptr; };
    if (std::ranges::any_of(answers_, unanswered)) return busy;
    Answer answer = {{offload_, [job, devices] { return planner::WithBestLayout(job, devices); }}};
    entry = answers_.emplace(std::move(key), std::move(answer)).first;
  }
  entry->second.used = true;
  const absl::StatusOr<v1::JobSpec>* planned = entry->second.planned.get();
  if (planned == nullptr) return busy;
  if (!planned->ok()) return planned->status();
  return (*planned)->parallelism();
}

void LayoutCache::ForgetUnused() {
  for (auto entry = answers_.begin(); entry != answers_.end();) {
    const bool used = std::exchange(entry->second.used, false);
    entry =
        used || entry->second.planned.get() == nullptr ? std::next(entry) : answers_.erase(entry);
  }
}

}  // namespace baton::controller
