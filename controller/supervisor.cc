#include "controller/supervisor.h"

#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "controller/placement.h"

namespace baton::controller {

absl::StatusOr<std::unique_ptr<Supervisor>> Supervisor::Create(JobTable& jobs, Options options) {
  auto supervisor = absl::WrapUnique(new Supervisor(jobs, std::move(options)));
  const absl::Time now = supervisor->options_.clock();
  for (const auto& [number, live] : jobs.live()) {
    supervisor->schedule_from_ = now + kReconnectWait;
    if (!live.record().has_attempt()) continue;
    const v1::Job& job = live.job();
    auto launch = Launch::Compile(job.spec());
    RETURN_IF_ERROR(WithContext(launch.status(), absl::StrCat("stored job ", job.name())));
    supervisor->launches_.emplace(job.id(), *std::move(launch));
    for (const v1::RankPlacement& place : job.ranks()) {
      const v1::RankRecord& rank = live.record().attempt().ranks(place.rank());
      if (rank.gone()) continue;
      Worker& worker = supervisor->workers_.Expect(rank.worker_id(), place.worker(), now);
      worker.ranks[live.Key(place.rank())] = place.slot();
    }
  }
  return supervisor;
}

Supervisor::Supervisor(JobTable& jobs, Options options)
    : jobs_(jobs), options_(std::move(options)) {}

absl::StatusOr<v1::Job> Supervisor::Submit(AdmittedJob admitted) {
  const absl::Time now = options_.clock();
  ASSIGN_OR_RETURN(const LiveJob* job, jobs_.Add(std::move(admitted), now));
  LOG(INFO) << "Job " << job->job().name() << " submitted, with id " << job->job().id();
  // The answer then says where the job runs or why it waits.
  Schedule(now);
  return job->job();
}

absl::StatusOr<v1::Job> Supervisor::Cancel(std::string_view id_or_name, bool force) {
  LiveJob* job = jobs_.Find(id_or_name);
  if (job == nullptr) return jobs_.Get(id_or_name);
  job->Cancel(force, options_.clock());
  Changed(*job);
  v1::Job result = job->job();
  // A restart must not undo a cancel that was answered. On a full disk, stopping matters more.
  Save();
  return result;
}

absl::Status Supervisor::Attach(const v1::Hello& hello, WorkerLink* link) {
  RETURN_IF_ERROR(workers_.Attach(hello, link));
  const std::string& id = hello.worker_id();
  Worker& worker = *workers_.Find(id);
  std::set<agent::RankKey> held;
  for (const v1::HeldRank& rank : hello.ranks()) held.insert(agent::KeyOf(rank.id()));
  for (const auto& [rank, slot] : worker.ranks) {
    if (Owner(rank, id) != nullptr) {
      launches_.at(rank.job_id).Reconnect(rank.rank, held.contains(rank));
      to_instruct_.insert(rank.job_id);
    } else {
      EndStray(id, rank, *link);
    }
  }
  if (hello.leaving()) Evict(id, worker);
  schedule_due_ = true;
  return absl::OkStatus();
}

void Supervisor::Receive(const std::string& worker_id, WorkerLink* link,
                         const v1::AttachRequest& message) {
  Worker* worker = workers_.Find(worker_id);
  if (worker == nullptr || worker->link != link) return;
  for (const v1::RankEvent& event : message.events().events()) Apply(worker_id, event);
  if (message.has_leaving()) Evict(worker_id, *worker);
}

void Supervisor::Detach(const std::string& worker_id, WorkerLink* link) {
  const Worker* worker = workers_.Find(worker_id);
  if (worker == nullptr || worker->link != link) return;
  workers_.Detach(worker_id, options_.clock());
  schedule_due_ = true;
}

std::vector<std::string> Supervisor::Advance() {
  const absl::Time now = options_.clock();
  // The second test is for a clock that was set back.
  const bool sweep = now >= next_sweep_ || now < next_sweep_ - kSweepPeriod;
  if (sweep) {
    next_sweep_ = now + kSweepPeriod;
    EnforceDeadlines(now);
  }
  if (schedule_due_) Schedule(now);

  std::vector<std::string> announced;
  if ((sweep || !store_failing_) && Save()) {
    workers_.Acknowledge(/*all=*/sweep);
    announced.assign(changed_.begin(), changed_.end());
    changed_.clear();
  }
  for (const std::string& id : std::exchange(to_instruct_, {})) {
    const auto launch = launches_.find(id);
    if (launch == launches_.end()) continue;
    const LiveJob& job = *jobs_.FindById(id);
    launch->second.Instruct(job, workers_);
    if (!job.launch_saved()) to_instruct_.insert(id);
  }
  return announced;
}

metrics::Snapshot Supervisor::Snapshot() {
  metrics::Snapshot snapshot;
  snapshot.jobs_by_state = jobs_.CountByState();
  std::set<std::string_view> names;
  const auto add = [&](const v1::Job& job) {
    if (names.insert(job.name()).second) snapshot.jobs.push_back(job);
  };
  for (const auto& [number, live] : jobs_.live() | std::views::reverse) add(live.job());
  // Long enough for a scrape to see a job's last step.
  const absl::Time horizon = options_.clock() - absl::Minutes(5);
  for (const v1::Job& job : jobs_.recently_ended()) {
    if (absl::FromUnixSeconds(job.end_time().seconds()) > horizon) add(job);
  }
  for (const auto& [id, worker] : workers_.workers()) {
    ++(worker.link != nullptr ? snapshot.connected_workers : snapshot.away_workers);
  }
  for (const Offer& offer : workers_.Offers()) {
    metrics::Snapshot::Slots& slots = snapshot.slots[offer.device];
    slots.free += offer.free_slots.size();
    slots.busy += offer.slots - offer.free_slots.size();
  }
  return snapshot;
}

LiveJob* Supervisor::Owner(const agent::RankKey& rank, const std::string& worker_id) {
  LiveJob* job = jobs_.FindById(rank.job_id);
  return job != nullptr && job->Runs(rank, worker_id) ? job : nullptr;
}

void Supervisor::Changed(const LiveJob& job) {
  const std::string& id = job.job().id();
  changed_.insert(id);
  to_instruct_.insert(id);
  if (job.record().has_attempt()) return;
  launches_.erase(id);
  schedule_due_ = true;
}

void Supervisor::Apply(const std::string& worker_id, const v1::RankEvent& event) {
  const agent::RankKey rank = agent::KeyOf(event.id());
  workers_.Received(worker_id, event);
  if (event.has_exit()) {
    strays_.erase({worker_id, rank});
    schedule_due_ = true;
  }
  // A rank that was given up for lost can change nothing.
  LiveJob* job = Owner(rank, worker_id);
  if (job == nullptr) return;
  job->Apply(event, options_.clock());
  if (event.engine().has_step()) {
    // A step calls for no command, and looking costs a pass over all ranks.
    changed_.insert(rank.job_id);
  } else {
    Changed(*job);
  }
}

void Supervisor::Evict(const std::string& worker_id, const Worker& worker) {
  workers_.Leave(worker_id);
  schedule_due_ = true;
  for (const auto& [rank, slot] : worker.ranks) {
    if (LiveJob* job = Owner(rank, worker_id)) {
      job->Evict(worker.name);
      Changed(*job);
    }
  }
}

void Supervisor::EndStray(const std::string& worker_id, const agent::RankKey& rank,
                          WorkerLink& link) {
  if (jobs_.Get(rank.job_id).ok()) return link.Send(KillCommand(rank));
  // The database was lost, but the job's progress need not be.
  LOG(WARNING) << "Stopping rank " << rank.rank << " of the unknown job " << rank.job_id;
  link.Send(StopCommand(rank));
  strays_.try_emplace({worker_id, rank}, options_.clock() + kStrayWait);
}

void Supervisor::EnforceDeadlines(absl::Time now) {
  for (const auto& [id, worker] : workers_.RemoveAwaySince(now - options_.worker_grace)) {
    const std::string why = absl::StrCat("worker ", worker.name, " was lost: no contact for ",
                                         absl::FormatDuration(options_.worker_grace));
    LOG(WARNING) << why;
    for (const auto& [rank, slot] : worker.ranks) {
      if (LiveJob* job = Owner(rank, id)) {
        job->LoseRank(rank.rank, why, now);
        Changed(*job);
      }
    }
  }
  for (auto& [number, job] : jobs_.live()) {
    if (job.kill_time() > now) continue;
    job.Kill();
    Changed(job);
  }
  std::erase_if(strays_, [&](const auto& stray) {
    const auto& [worker_id, rank] = stray.first;
    const Worker* worker = workers_.Find(worker_id);
    if (worker == nullptr) return true;
    if (stray.second > now || worker->link == nullptr) return false;
    worker->link->Send(KillCommand(rank));
    return true;
  });
}

void Supervisor::Schedule(absl::Time now) {
  std::vector<LiveJob*> pending;
  std::vector<Demand> queue;
  for (auto& [number, live] : jobs_.live()) {
    const v1::Job& job = live.job();
    if (job.state() != v1::JOB_STATE_PENDING) continue;
    pending.push_back(&live);
    const v1::Parallelism& layout = job.spec().parallelism();
    Demand& demand = queue.emplace_back(Demand{job.name(), job.spec().device(), job.world_size(),
                                               layout.tensor(), layout.expert()});
    if (!live.record().automatic_layout()) continue;
    demand.choose = [this, &job](const planner::Devices& devices) {
      return layouts_.Choose(job, devices);
    };
  }
  const bool held = now < schedule_from_;
  schedule_due_ = held;
  if (pending.empty()) return;

  const Placement hold = {
      .device = v1::DEVICE_UNSPECIFIED,
      .seats = {},
      .pending_reason = "the controller has restarted, and workers are reconnecting"};
  const std::vector<Placement> placements =
      held ? std::vector(pending.size(), hold) : Place(queue, workers_.Offers());
  layouts_.ForgetUnused();
  for (size_t i = 0; i < pending.size(); ++i) {
    LiveJob& job = *pending[i];
    if (!placements[i].seats.empty()) {
      Start(job, placements[i], now);
    } else if (job.job().pending_reason() != placements[i].pending_reason) {
      job.SetPendingReason(placements[i].pending_reason);
      changed_.insert(job.job().id());
    }
  }
}

void Supervisor::Start(LiveJob& job, const Placement& placement, absl::Time now) {
  v1::JobSpec spec = job.job().spec();
  if (placement.layout) *spec.mutable_parallelism() = *placement.layout;
  absl::StatusOr<Launch> launch = Launch::Compile(spec);
  if (launch.ok()) {
    job.Start(placement, now);
    launches_.emplace(job.job().id(), *std::move(launch));
    int rank = 0;
    for (const Seat& seat : placement.seats) {
      workers_.Find(seat.worker_id)->ranks[job.Key(rank++)] = seat.slot;
    }
  } else {
    // It compiled when it was admitted, but perhaps by another version of Baton.
    job.Refuse(launch.status().message(), now);
  }
  Changed(job);
}

bool Supervisor::Save() {
  std::vector<LiveJob*> unsaved;
  for (const std::string& id : changed_) {
    if (LiveJob* job = jobs_.FindById(id)) unsaved.push_back(job);
  }
  const absl::Status saved = jobs_.Save(unsaved);
  if (!saved.ok() && !store_failing_) {
    LOG(ERROR) << "Cannot save; training goes on, and workers keep its metrics: "
               << saved.message();
  } else if (saved.ok() && store_failing_) {
    LOG(WARNING) << "Saving works again";
  }
  store_failing_ = !saved.ok();
  return saved.ok();
}

}  // namespace baton::controller
