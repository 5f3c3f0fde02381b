#include "controller/launch.h"

#include <utility>

#include "base/status_macros.h"
#include "schedules/compile.h"
#include "schedules/mesh.h"

namespace baton::controller {

absl::StatusOr<Launch> Launch::Compile(const v1::JobSpec& job) {
  Launch launch;
  ASSIGN_OR_RETURN(launch.programs_,
                   schedules::CompilePipeline(job, schedules::Purpose::kTraining));
  ASSIGN_OR_RETURN(launch.evaluations_,
                   schedules::CompilePipeline(job, schedules::Purpose::kEvaluation));
  launch.sent_.resize(schedules::WorldSize(job.parallelism()));
  return launch;
}

v1::AttachResponse Launch::StartCommand(const v1::Job& job, int rank) const {
  v1::AttachResponse message;
  message.mutable_start()->set_slot(job.ranks(rank).slot());
  v1::RankAssignment& assignment = *message.mutable_start()->mutable_assignment();
  assignment.set_job_id(job.id());
  assignment.set_attempt(job.attempt());
  assignment.set_rank(rank);
  *assignment.mutable_spec() = job.spec();
  const int place = schedules::Mesh(job.spec().parallelism()).PipelineIndex(rank);
  *assignment.mutable_program() = programs_[place];
  *assignment.mutable_evaluation() = evaluations_[place];
  return message;
}

void Launch::Reconnect(int rank, bool holds) { sent_[rank] = {.start = holds}; }

void Launch::Instruct(const LiveJob& job, WorkerPool& workers) {
  // A controller that died now would come back without knowing of these ranks.
  if (!job.launch_saved()) return;
  const v1::AttemptRecord& attempt = job.record().attempt();
  for (int rank = 0; rank < attempt.ranks_size(); ++rank) {
    if (attempt.ranks(rank).gone()) continue;
    WorkerLink* link = workers.Find(attempt.ranks(rank).worker_id())->link;
    if (link == nullptr) continue;
    Sent& sent = sent_[rank];
    // Even a rank that is to be killed is started, so that each ends with its worker's report.
    if (!std::exchange(sent.start, true)) link->Send(StartCommand(job.job(), rank));
    if (job.wants_kill()) {
      if (!std::exchange(sent.kill, true)) link->Send(KillCommand(job.Key(rank)));
      continue;
    }
    if (rank != 0 && attempt.has_rendezvous() && !std::exchange(sent.rendezvous, true)) {
      link->Send(RendezvousCommand(job.Key(rank), attempt.rendezvous()));
    }
    if (job.wants_stop() && !std::exchange(sent.stop, true)) link->Send(StopCommand(job.Key(rank)));
  }
}

}  // namespace baton::controller
