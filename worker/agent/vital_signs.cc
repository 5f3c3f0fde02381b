#include "worker/agent/vital_signs.h"

#include <tuple>
#include <utility>

namespace baton::agent {
namespace {

constexpr absl::Duration kCountPeriod = absl::Seconds(1);

auto Work(const v1::Heartbeat& beat) {
  return std::tuple(beat.phase(), beat.step(), beat.progress());
}

auto SaveWork(const v1::Heartbeat& beat) {
  return std::tuple(beat.has_saving_step(), beat.saving_step(), beat.save_progress());
}

}  // namespace

VitalSigns::VitalSigns(absl::Duration started, std::function<int64_t()> memory_kills)
    : heard_(started),
      progressed_(started),
      save_progressed_(started),
      memory_kills_(std::move(memory_kills)),
      kills_counted_(memory_kills_()),
      counted_at_(started),
      kills_outlived_(kills_counted_) {}

void VitalSigns::Record(v1::Heartbeat heartbeat, absl::Duration now) {
  heard_ = now;
  if (!newest_ || Work(*newest_) != Work(heartbeat)) progressed_ = now;
  if (!newest_ || SaveWork(*newest_) != SaveWork(heartbeat)) save_progressed_ = now;
  newest_ = std::move(heartbeat);
  if (now - counted_at_ < kCountPeriod) return;
  counted_at_ = now;
  kills_outlived_ = std::exchange(kills_counted_, memory_kills_());
}

v1::RankHeartbeat VitalSigns::Report(absl::Duration now) const {
  v1::RankHeartbeat report;
  if (newest_) *report.mutable_heartbeat() = *newest_;
  report.set_silent_seconds(absl::ToDoubleSeconds(now - heard_));
  report.set_stalled_seconds(absl::ToDoubleSeconds(now - progressed_));
  report.set_save_stalled_seconds(absl::ToDoubleSeconds(now - save_progressed_));
  return report;
}

}  // namespace baton::agent
