#include "controller/strays.h"

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/terminal_text.h"

namespace baton::controller {

void Strays::End(const std::string& worker_id, const RankKey& rank, absl::Time now) {
  WorkerLink& link = *workers_.Find(worker_id)->link;
  LiveJob* job = jobs_.FindById(rank.job_id);
  const bool given_up = job != nullptr ? rank.attempt <= job->job().attempt()
                                       : jobs_.store().Has(rank.job_id).value_or(false);
  if (given_up) return link.Send(KillCommand(rank));
  if (job != nullptr) {
    job->NoteAttempt(rank.attempt);
    jobs_.Touch(*job);
  }
  LOG_EVERY_N_SEC(WARNING, 1) << "Stopping ranks of job " << TerminalLine(rank.job_id)
                              << ", whose launch is not in the database";
  link.Send(StopCommand(rank));
  if (saving_.empty()) RecallFirstLaunches(now);
  saving_.try_emplace({rank, worker_id}, now + kSaveWait);
}

// A job that was submitted again before this worker was back would find its directory locked.
void Strays::RecallFirstLaunches(absl::Time now) {
  for (auto& [number, job] : jobs_.live()) {
    if (job.attempt() == nullptr || job.record().has_loaded()) continue;
    job.Relaunch(now);
    jobs_.Touch(job);
  }
}

void Strays::OnExit(const std::string& worker_id, const RankKey& rank) {
  if (!saving_.empty()) saving_.erase({rank, worker_id});
}

void Strays::EnforceDeadlines(absl::Time now) {
  for (auto next = saving_.begin(); next != saving_.end();) {
    const auto stray = next++;
    const auto& [rank, worker_id] = stray->first;
    const Worker* worker = workers_.Find(worker_id);
    if (worker == nullptr || !worker->ranks.contains(rank)) {
      saving_.erase(stray);
    } else if (stray->second <= now && worker->link != nullptr) {
      worker->link->Send(KillCommand(rank));
      // One that is stuck in the kernel must not hold up every new job for good.
      saving_.erase(stray);
    }
  }
}

std::string Strays::Hold(const LiveJob& job) const {
  auto stray = saving_.begin();
  if (job.record().has_loaded()) {
    stray = saving_.lower_bound({{job.job().id(), 0, 0}, ""});
    if (stray != saving_.end() && stray->first.first.job_id != job.job().id()) return "";
  }
  if (stray == saving_.end()) return "";
  const Worker* worker = workers_.Find(stray->first.second);
  return absl::StrCat("ranks that an earlier controller started are saving and stopping",
                      worker == nullptr ? "" : " on worker " + worker->name);
}

}  // namespace baton::controller
