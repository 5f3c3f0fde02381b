#ifndef BATON_WORKER_AGENT_VITAL_SIGNS_H_
#define BATON_WORKER_AGENT_VITAL_SIGNS_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/time/time.h"
#include "baton/v1/worker.pb.h"

namespace baton::agent {

// What a rank's heartbeats say about it. Times are by one AwakeClock. For one thread at a time.
class VitalSigns {
 public:
  // `memory_kills` is OutOfMemoryKills, except in tests.
  VitalSigns(absl::Duration started, std::function<int64_t()> memory_kills);

  void Record(v1::Heartbeat heartbeat, absl::Duration now);

  // Without the rank's id.
  v1::RankHeartbeat Report(absl::Duration now) const;

  const std::optional<v1::Heartbeat>& newest() const { return newest_; }

  // Whether the kernel has killed a process for lack of memory since the rank's last seconds. The
  // count does not say which process, so kills that the rank is known to have outlived are left
  // out.
  bool MemoryRanOut() const { return memory_kills_() > kills_outlived_; }

 private:
  std::optional<v1::Heartbeat> newest_;
  absl::Duration heard_;
  absl::Duration progressed_;
  absl::Duration save_progressed_;

  std::function<int64_t()> memory_kills_;
  int64_t kills_counted_;
  absl::Duration counted_at_;
  // The count before that one, since a heartbeat may be read after its sender's death.
  int64_t kills_outlived_;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_VITAL_SIGNS_H_
