#include "worker/engine/worker_link.h"

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "absl/time/clock.h"
#include "base/activity.h"

namespace baton::engine {
namespace {

std::atomic<bool> stop_requested = false;

}  // namespace

std::optional<v1::RankAssignment> WorkerLink::ReceiveAssignment() {
  v1::EngineCommand command;
  if (!channel_.Receive(command) || !command.has_assignment()) return std::nullopt;
  return command.assignment();
}

void WorkerLink::Listen() {
  // A batch scheduler signals every process of a job, not only the worker.
  sigset_t stops;
  sigemptyset(&stops);
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int) { stop_requested = true; });
    sigaddset(&stops, number);
  }
  // The worker starts the process with them blocked.
  pthread_sigmask(SIG_UNBLOCK, &stops, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::thread([this] {
    for (v1::EngineCommand command; channel_.Receive(command);) {
      if (command.has_stop()) stop_requested = true;
      if (command.save().request() > save_request_) save_request_ = command.save().request();
      absl::MutexLock lock(mutex_);
      if (command.has_rendezvous()) rendezvous_ = command.rendezvous();
      if (command.has_profile()) profile_request_ = command.profile();
    }
    std::_Exit(EXIT_FAILURE);
  }).detach();
}

v1::Rendezvous WorkerLink::AwaitRendezvous() {
  const Activity::Waiting waiting("hearing where rank 0 listens");
  const auto arrived = [this] { return rendezvous_.has_value(); };
  absl::MutexLock lock(mutex_, absl::Condition(&arrived));
  return *rendezvous_;
}

bool WorkerLink::StopRequested() { return stop_requested; }

bool WorkerLink::has_profile_request() {
  absl::MutexLock lock(mutex_);
  return profile_request_.request() > 0;
}

v1::Profile WorkerLink::TakeProfileRequest() {
  absl::MutexLock lock(mutex_);
  return std::exchange(profile_request_, {});
}

void WorkerLink::Send(const v1::EngineEvent& event) {
  if (!channel_.Send(event).ok()) std::_Exit(EXIT_FAILURE);
}

void WorkerLink::SendStep(const v1::StepMetrics& step) {
  v1::EngineEvent event;
  *event.mutable_step() = step;
  const absl::Time now = absl::Now();
  if (now - std::exchange(last_step_, now) < kHeartbeatPeriod) return channel_.Hold(event);
  Send(event);
}

}  // namespace baton::engine
