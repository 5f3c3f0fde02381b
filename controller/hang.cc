#include "controller/hang.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace baton::controller {
namespace {

using Report = const v1::RankHeartbeat*;

// Five missed heartbeats make a rank the first suspect, once the gang has hung.
constexpr double kSuspiciousSilence = 1;

struct Timeout {
  double seconds;
  std::string_view key;
};

Timeout TimeoutOf(v1::Phase phase, const v1::Recovery& timeouts) {
  switch (phase) {
    case v1::PHASE_LOAD:
      return {timeouts.load_timeout(), "load_timeout"};
    case v1::PHASE_STEP:
      return {timeouts.step_timeout(), "step_timeout"};
    case v1::PHASE_EVALUATION:
      return {timeouts.evaluation_timeout(), "evaluation_timeout"};
    case v1::PHASE_SAVE:
      return {timeouts.save_timeout(), "save_timeout"};
    default:
      return {timeouts.startup_timeout(), "startup_timeout"};
  }
}

// A save in the background says nothing about the step in front of it.
double Stall(Report rank) {
  const v1::Heartbeat& heartbeat = rank->heartbeat();
  const bool training =
      heartbeat.phase() == v1::PHASE_STEP || heartbeat.phase() == v1::PHASE_EVALUATION;
  if (training || !heartbeat.has_saving_step()) return rank->stalled_seconds();
  return std::min(rank->stalled_seconds(), rank->save_stalled_seconds());
}

Hang Frozen(Report rank) {
  return {rank->id().rank(), true,
          absl::StrFormat("baton-engine is frozen: no heartbeat for %.0fs, %s",
                          rank->silent_seconds(), Whereabouts(rank->heartbeat()))};
}

bool SeemsFrozen(Report rank) { return rank->silent_seconds() >= kSuspiciousSilence; }

Hang Stuck(std::span<const Report> ranks, Timeout timeout) {
  const Report rank = *std::ranges::min_element(ranks, {}, [](Report report) {
    const v1::Heartbeat& heartbeat = report->heartbeat();
    return std::tuple(!SeemsFrozen(report), heartbeat.waiting(), heartbeat.step(),
                      heartbeat.collectives());
  });
  if (SeemsFrozen(rank)) return Frozen(rank);
  std::string message =
      absl::StrFormat("hung %s: no rank progressed for %gs (recovery.%s)",
                      Whereabouts(rank->heartbeat()), timeout.seconds, timeout.key);
  if (!rank->heartbeat().last_collective().empty()) {
    absl::StrAppend(&message, "; its last collective was ", rank->heartbeat().last_collective());
  }
  return {rank->id().rank(), false, message};
}

std::optional<Hang> FindStuckSave(std::span<const Report> ranks, double timeout) {
  std::vector<Report> savers;
  for (const Report rank : ranks) {
    if (rank->save_stalled_seconds() < timeout) return std::nullopt;
    if (rank->heartbeat().has_saving_step()) savers.push_back(rank);
  }
  if (savers.empty()) return std::nullopt;
  // Those that are done with their share have progressed since the culprit stopped.
  const Report rank = *std::ranges::max_element(savers, {}, [](Report report) {
    return std::pair(SeemsFrozen(report), report->save_stalled_seconds());
  });
  if (SeemsFrozen(rank)) return Frozen(rank);
  return Hang{rank->id().rank(), false,
              absl::StrFormat("hung writing the checkpoint of step %d: no rank's share progressed "
                              "for %gs (recovery.save_timeout)",
                              rank->heartbeat().saving_step(), timeout)};
}

}  // namespace

std::optional<Hang> FindHang(std::span<const Report> ranks, const v1::Recovery& timeouts,
                             absl::Duration silence) {
  for (const Report rank : ranks) {
    const double limit =
        rank->has_heartbeat() ? absl::ToDoubleSeconds(silence) : timeouts.startup_timeout();
    if (rank->has_id() && rank->silent_seconds() >= limit) return Frozen(rank);
  }
  if (ranks.empty() || !std::ranges::all_of(ranks, &v1::RankHeartbeat::has_id)) return std::nullopt;

  Timeout longest = {0, ""};
  double shortest_stall = Stall(ranks.front());
  for (const Report rank : ranks) {
    const Timeout timeout = TimeoutOf(rank->heartbeat().phase(), timeouts);
    if (timeout.seconds > longest.seconds) longest = timeout;
    shortest_stall = std::min(shortest_stall, Stall(rank));
  }
  if (shortest_stall >= longest.seconds) return Stuck(ranks, longest);
  return FindStuckSave(ranks, timeouts.save_timeout());
}

std::string Whereabouts(const v1::Heartbeat& heartbeat) {
  std::string text = "in start-up";
  if (heartbeat.phase() == v1::PHASE_LOAD) {
    text = "in loading";
  } else if (heartbeat.phase() == v1::PHASE_STEP) {
    text = absl::StrCat("in step ", heartbeat.step());
  } else if (heartbeat.phase() == v1::PHASE_EVALUATION) {
    text = absl::StrCat("in the evaluation of step ", heartbeat.step());
  } else if (heartbeat.phase() == v1::PHASE_SAVE) {
    text = absl::StrCat("in the save of step ", heartbeat.step());
  }
  if (!heartbeat.operation().empty()) absl::StrAppend(&text, " (", heartbeat.operation(), ")");
  return text;
}

}  // namespace baton::controller
