#include "worker/agent/ranks.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"

namespace baton::agent {
namespace {

std::map<std::string, std::string> EngineEnvironment(const SlotPlan& plan) {
  std::map<std::string, std::string> environment;
  // The libraries size their thread pools before the engine has read its assignment.
  environment["OMP_NUM_THREADS"] = absl::StrCat(plan.threads);
  environment["MKL_NUM_THREADS"] = absl::StrCat(plan.threads);
  if (plan.oversubscribed) {
    for (const auto& [name, value] :
         {std::pair("OMP_WAIT_POLICY", "passive"), std::pair("KMP_BLOCKTIME", "0")}) {
      if (std::getenv(name) == nullptr) environment[name] = value;
    }
  }
  return environment;
}

}  // namespace

Ranks::Ranks(EngineFile engine, const SlotPlan& plan, Outbox& outbox)
    : plan_(plan), context_{std::move(engine), EngineEnvironment(plan), outbox, AwakeClock()} {}

void Ranks::Obey(const v1::AttachResponse& command, const std::string& host) {
  if (command.has_start()) {
    Start(command.start(), host);
  } else if (command.has_command()) {
    if (const auto rank = Find(command.command().id())) rank->Send(command.command().command());
  } else if (command.has_kill()) {
    if (const auto rank = Find(command.kill().id())) rank->Kill();
  }
}

v1::WorkerHeartbeat Ranks::Heartbeat() {
  v1::WorkerHeartbeat heartbeat;
  absl::MutexLock lock(mutex_);
  for (const auto& [slot, occupant] : slots_) {
    if (auto rank = occupant.process->Heartbeat()) *heartbeat.add_ranks() = *std::move(rank);
  }
  return heartbeat;
}

void Ranks::StopAll() {
  v1::EngineCommand stop;
  stop.mutable_stop();
  for (const auto& rank : Close()) rank->Send(stop);
}

void Ranks::KillAll() {
  for (const auto& rank : Close()) rank->Kill();
}

bool Ranks::AwaitExits(absl::Time deadline) {
  return std::ranges::all_of(Close(), [&](const auto& rank) { return rank->AwaitExit(deadline); });
}

void Ranks::Start(const v1::StartRank& start, const std::string& host) {
  v1::RankAssignment assignment = start.assignment();
  const RankKey rank = {assignment.job_id(), assignment.attempt(), assignment.rank()};
  const int slot = start.slot();
  if (!context_.outbox.Hold(rank, slot)) return;

  absl::MutexLock lock(mutex_);
  const auto previous = slots_.find(slot);
  const bool taken = previous != slots_.end() && !previous->second.process->gone();
  if (closed_ || taken || slot < 0 || slot >= plan_.slots) {
    v1::RankExit refusal;
    refusal.set_killed(closed_);
    refusal.set_description(closed_ ? "did not start: the worker is shutting down"
                                    : absl::StrCat("did not start: slot ", slot, " is not free"));
    return context_.outbox.Add(rank, std::move(refusal));
  }
  assignment.set_host(host);
  assignment.set_device_index(plan_.device == v1::DEVICE_CUDA ? slot : 0);
  assignment.set_threads(plan_.threads);
  slots_[slot] = {rank, std::make_shared<RankProcess>(context_, assignment)};
}

std::shared_ptr<RankProcess> Ranks::Find(const v1::RankId& id) {
  const RankKey rank = KeyOf(id);
  absl::MutexLock lock(mutex_);
  for (const auto& [slot, occupant] : slots_) {
    if (occupant.rank == rank) return occupant.process;
  }
  return nullptr;
}

std::vector<std::shared_ptr<RankProcess>> Ranks::Close() {
  absl::MutexLock lock(mutex_);
  closed_ = true;
  std::vector<std::shared_ptr<RankProcess>> processes;
  processes.reserve(slots_.size());
  for (const auto& [slot, occupant] : slots_) processes.push_back(occupant.process);
  return processes;
}

}  // namespace baton::agent
