#include "controller/supervisor.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "controller/cluster_report.h"

namespace baton::controller {

absl::StatusOr<std::unique_ptr<Supervisor>> Supervisor::Create(JobTable& jobs, Options options) {
  ASSIGN_OR_RETURN(std::vector<v1::WorkerRecord> workers, jobs.store().Workers());
  return absl::WrapUnique(new Supervisor(jobs, std::move(workers), std::move(options)));
}

Supervisor::Supervisor(JobTable& jobs, std::vector<v1::WorkerRecord> workers, Options options)
    : options_(std::move(options)),
      cluster_{jobs, {}, SlotHealth(std::move(workers), jobs.policy())},
      strays_(jobs, cluster_.workers),
      watchdog_(cluster_, options_.worker_grace, options_.clock()),
      scheduler_(cluster_, strays_, options_.plan, options_.clock()),
      launcher_(jobs, cluster_.workers, options_.compile),
      steering_(cluster_, options_.clock),
      examinations_(cluster_.workers) {
  const absl::Time now = options_.clock();
  for (const auto& [number, job] : jobs.live()) {
    if (job.attempt() == nullptr) continue;
    for (const v1::RankPlacement& place : job.job().ranks()) {
      const v1::RankRecord& rank = job.record().attempt().ranks(place.rank());
      if (rank.gone()) continue;
      Worker& worker = cluster_.workers.Expect(rank.worker_id(), place.worker(), now);
      worker.ranks[job.Key(place.rank())] = place.slot();
    }
  }
}

absl::StatusOr<v1::Job> Supervisor::Submit(AdmittedJob admitted, std::string_view request_id) {
  JobTable& jobs = cluster_.jobs;
  if (!request_id.empty()) {
    ASSIGN_OR_RETURN(const std::string id, jobs.store().JobOfRequest(request_id));
    if (!id.empty()) return jobs.Get(id);
  }
  const absl::Time now = options_.clock();
  ASSIGN_OR_RETURN(LiveJob * job, jobs.Add(std::move(admitted), request_id, now));
  job->SetPendingReason("it has just been submitted");
  // The answer then says where the job runs or why it waits.
  FollowUp(now);
  if (IsSmall()) scheduler_.Run(now);
  return jobs.Get(job->job().id());
}

absl::Status Supervisor::Attach(const v1::Hello& hello, WorkerLink* link) {
  const absl::Time now = options_.clock();
  RETURN_IF_ERROR(cluster_.workers.Attach(hello, link, now));
  const std::string& id = hello.worker_id();
  Worker& worker = *cluster_.workers.Find(id);
  std::set<RankKey> held;
  for (const v1::HeldRank& rank : hello.ranks()) held.insert(KeyOf(rank.id()));
  for (auto next = worker.ranks.begin(); next != worker.ranks.end();) {
    const auto entry = next++;
    const RankKey& rank = entry->first;
    if (const LiveJob* job = cluster_.Owner(rank, id)) {
      launcher_.Reconnect(*job, rank.rank, held.contains(rank));
    } else if (held.contains(rank)) {
      strays_.End(id, rank, now);
    } else {
      // It was given up before its start arrived.
      worker.ranks.erase(entry);
    }
  }
  if (hello.leaving()) Evict(id, worker);
  schedule_due_ = true;
  return absl::OkStatus();
}

void Supervisor::Receive(const std::string& worker_id, WorkerLink* link,
                         const v1::AttachRequest& message) {
  Worker* worker = cluster_.workers.Find(worker_id);
  if (worker == nullptr || worker->link != link) return;
  const absl::Time now = options_.clock();
  worker->last_contact = now;
  for (const v1::RankHeartbeat& report : message.heartbeat().ranks()) {
    if (LiveJob* job = cluster_.Owner(KeyOf(report.id()), worker_id)) job->Hear(report);
  }
  for (const v1::RankEvent& event : message.events().events()) Apply(worker_id, event, now);
  if (message.has_leaving()) Evict(worker_id, *worker);
  if (message.has_examined()) examinations_.Receive(worker_id, message.examined());
}

void Supervisor::Detach(const std::string& worker_id, WorkerLink* link) {
  const Worker* worker = cluster_.workers.Find(worker_id);
  if (worker == nullptr || worker->link != link) return;
  cluster_.workers.Detach(worker_id, options_.clock());
  schedule_due_ = true;
}

std::set<std::string> Supervisor::Advance() {
  JobTable& jobs = cluster_.jobs;
  const absl::Time now = options_.clock();
  // The second test is for a clock that was set back.
  const bool sweep = now >= next_sweep_ || now < next_sweep_ - kSweepPeriod;
  if (sweep) {
    next_sweep_ = now + kSweepPeriod;
    watchdog_.Sweep(now);
    strays_.EnforceDeadlines(now);
    jobs.Tidy();
  }
  examinations_.EndOrphans();
  FollowUp(now);
  if (sweep || (schedule_due_ && IsSmall())) {
    scheduler_.Run(now);
    FollowUp(now);
    schedule_due_ = false;
  }
  // A launch is saved before its ranks start, but goes ahead if that fails: should the controller
  // then die, the next one finds them as strays.
  if (sweep || !jobs.store_failing()) {
    jobs.Save();
    if (const absl::Status saved = cluster_.health.Save(jobs.store()); !saved.ok()) {
      LOG_EVERY_N_SEC(ERROR, 60) << "Cannot save cordons and quarantines: " << saved.message();
    }
  }
  if (jobs.all_saved()) cluster_.workers.Acknowledge(/*all=*/sweep);
  launcher_.Instruct(now);
  return jobs.Retire();
}

absl::Duration Supervisor::UntilDue() const {
  // A long history is dropped a slice at a time.
  if (!cluster_.jobs.all_saved() && !cluster_.jobs.store_failing()) return absl::ZeroDuration();
  return std::min(next_sweep_ - options_.clock(), kSweepPeriod);
}

absl::StatusOr<v1::ListWorkersResponse> Supervisor::ListWorkers(
    const v1::ListWorkersRequest& request) const {
  return controller::ListWorkers(cluster_, request, options_.clock());
}

metrics::Snapshot Supervisor::Snapshot() const { return TakeSnapshot(cluster_, options_.clock()); }

void Supervisor::Apply(const std::string& worker_id, const v1::RankEvent& event, absl::Time now) {
  const RankKey rank = KeyOf(event.id());
  cluster_.workers.Received(worker_id, event);
  LiveJob* job = cluster_.Owner(rank, worker_id);
  if (job != nullptr) {
    job->Apply(event, now);
    cluster_.jobs.Touch(*job);
  } else if (event.has_exit()) {
    // A rank that was given up for lost can change nothing, but its slot comes free.
    strays_.OnExit(worker_id, rank);
    schedule_due_ = true;
  }
}

void Supervisor::Evict(const std::string& worker_id, const Worker& worker) {
  cluster_.workers.Leave(worker_id);
  schedule_due_ = true;
  for (const auto& [rank, slot] : worker.ranks) {
    if (LiveJob* job = cluster_.Owner(rank, worker_id)) {
      // The worker has its own limit on a save that fails.
      job->Displace(v1::EVENT_KIND_EVICTED, absl::StrCat("worker ", worker.name, " shut down"),
                    /*urgent=*/false);
      cluster_.jobs.Touch(*job);
    }
  }
}

void Supervisor::FollowUp(absl::Time now) {
  for (const std::string& id : cluster_.jobs.TakeTouched()) {
    LiveJob* job = cluster_.jobs.FindById(id);
    if (job != nullptr) watchdog_.Judge(*job, now);
    if (job == nullptr || job->attempt() == nullptr) schedule_due_ = true;
    launcher_.Update(id);
  }
}

bool Supervisor::IsSmall() const {
  constexpr size_t kMostWorkersAndJobs = 100;
  return cluster_.workers.workers().size() + cluster_.jobs.live().size() <= kMostWorkersAndJobs;
}

}  // namespace baton::controller
