#include "controller/launcher.h"

#include <iterator>
#include <utility>

#include "base/status_macros.h"
#include "schedules/compile.h"
#include "schedules/mesh.h"

namespace baton::controller {
namespace {

// Each start carries a program. The writes that follow bring the next call about at once.
constexpr int kRanksPerCall = 256;

// The spec with the layout of the present attempt.
v1::JobSpec SpecOfAttempt(const v1::Job& job) {
  v1::JobSpec spec = job.spec();
  if (job.has_layout()) *spec.mutable_parallelism() = job.layout();
  return spec;
}

v1::AttachResponse StartCommand(const v1::JobRecord& record, int rank,
                                const std::vector<v1::Program>& training,
                                const std::vector<v1::Program>& evaluation) {
  const v1::Job& job = record.job();
  v1::AttachResponse message;
  message.mutable_start()->set_slot(job.ranks(rank).slot());
  v1::RankAssignment& assignment = *message.mutable_start()->mutable_assignment();
  assignment.set_job_id(job.id());
  assignment.set_attempt(job.attempt());
  assignment.set_rank(rank);
  *assignment.mutable_spec() = SpecOfAttempt(job);
  const int place = schedules::Mesh(assignment.spec().parallelism()).PipelineIndex(rank);
  *assignment.mutable_program() = training[place];
  *assignment.mutable_evaluation() = evaluation[place];
  assignment.set_history_after(record.attempt().history_after());
  if (record.has_rollback() && !record.attempt().abandoned()) {
    *assignment.mutable_rollback() = record.rollback();
  }
  return message;
}

}  // namespace

Launcher::Launcher(JobTable& jobs, WorkerPool& workers, Offload offload)
    : jobs_(jobs), workers_(workers), offload_(std::move(offload)) {}

Launcher::Orders Launcher::OrdersOf(const LiveJob& job) {
  const v1::AttemptRecord& attempt = job.record().attempt();
  const int64_t save = job.record().save_request();
  const auto profile = job.profile();
  return {.start = true,
          .rendezvous = attempt.has_rendezvous(),
          .stop = job.attempt()->wants_stop(),
          .kill = attempt.killing(),
          .save = save > job.job().answered_save_request() ? save : 0,
          .profile = profile == nullptr ? 0 : profile->command.request()};
}

Launcher::Launch& Launcher::LaunchOf(const LiveJob& job) {
  Launch& launch = launches_[job.job().id()];
  if (launch.attempt != job.job().attempt()) {
    launch = {};
    launch.attempt = job.job().attempt();
    launch.sent.resize(job.attempt()->size());
  }
  return launch;
}

void Launcher::Update(const std::string& job_id) {
  const LiveJob* job = jobs_.FindById(job_id);
  if (job == nullptr || job->attempt() == nullptr) {
    launches_.erase(job_id);
    busy_.erase(job_id);
    return;
  }
  Launch& launch = LaunchOf(*job);
  const Orders wanted = OrdersOf(*job);
  if (std::exchange(launch.wanted, wanted) == wanted) return;
  for (int rank = 0; rank < job->attempt()->size(); ++rank) {
    launch.behind.insert(launch.behind.end(), rank);
  }
  busy_.insert(job_id);
}

void Launcher::Reconnect(const LiveJob& job, int rank, bool holds) {
  Update(job.job().id());
  Launch& launch = LaunchOf(job);
  launch.sent[rank] = {.start = holds};
  launch.behind.insert(rank);
  busy_.insert(job.job().id());
}

void Launcher::Instruct(absl::Time now) {
  int budget = kRanksPerCall;
  for (auto id = busy_.begin(); id != busy_.end() && budget > 0;) {
    LiveJob& job = *jobs_.FindById(*id);
    Launch& launch = launches_.at(*id);
    while (!launch.behind.empty() && budget > 0 && job.attempt() != nullptr) {
      const int rank = *launch.behind.begin();
      const Orders before = launch.sent[rank];
      if (!InstructRank(job, launch, rank, now)) break;
      launch.behind.erase(launch.behind.begin());
      if (launch.sent[rank] != before) --budget;
    }
    id = launch.behind.empty() ? busy_.erase(id) : std::next(id);
  }
}

const absl::StatusOr<Launcher::Programs>* Launcher::ProgramsOf(const LiveJob& job, Launch& launch) {
  if (!launch.programs) {
    launch.programs.emplace(
        offload_, [spec = SpecOfAttempt(job.job())]() -> absl::StatusOr<Programs> {
          using schedules::Purpose;
          Programs programs;
          ASSIGN_OR_RETURN(programs.training, schedules::CompilePipeline(spec, Purpose::kTraining));
          ASSIGN_OR_RETURN(programs.evaluation,
                           schedules::CompilePipeline(spec, Purpose::kEvaluation));
          return programs;
        });
  }
  return launch.programs->get();
}

bool Launcher::InstructRank(LiveJob& job, Launch& launch, int rank, absl::Time now) {
  const v1::AttemptRecord& attempt = job.record().attempt();
  if (attempt.ranks(rank).gone()) return true;
  Worker& worker = *workers_.Find(attempt.ranks(rank).worker_id());
  if (worker.link == nullptr) return true;
  const RankKey key = job.Key(rank);
  const Orders& wanted = launch.wanted;
  Orders& sent = launch.sent[rank];
  // Even a rank that is to be killed is started, so that each ends with its worker's report.
  if (!sent.start) {
    const absl::StatusOr<Programs>* programs = ProgramsOf(job, launch);
    if (programs == nullptr) return false;
    if (!programs->ok()) {
      // Admission compiled the job, but perhaps in another version of Baton.
      worker.ranks.erase(key);
      job.RefuseRank(rank, programs->status().message(), now);
      jobs_.Touch(job);
      return true;
    }
    worker.link->Send(
        StartCommand(job.record(), rank, (*programs)->training, (*programs)->evaluation));
  }
  if (wanted.kill) {
    if (!sent.kill) worker.link->Send(KillCommand(key));
  } else {
    if (rank != 0 && wanted.rendezvous && !sent.rendezvous) {
      worker.link->Send(RendezvousCommand(key, attempt.rendezvous()));
    }
    if (rank == 0 && wanted.save > sent.save) worker.link->Send(SaveCommand(key, wanted.save));
    if (const auto profile = job.profile(); rank == 0 && profile && wanted.profile > sent.profile) {
      worker.link->Send(ProfileCommand(key, profile->command));
    }
    if (wanted.stop && !sent.stop) worker.link->Send(StopCommand(key));
  }
  sent = wanted;
  if (rank != 0) sent.save = sent.profile = 0;
  return true;
}

}  // namespace baton::controller
