#ifndef BATON_CONTROLLER_SUPERVISOR_H_
#define BATON_CONTROLLER_SUPERVISOR_H_

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "baton/v1/client.pb.h"
#include "baton/v1/worker.pb.h"
#include "controller/admission.h"
#include "controller/job_table.h"
#include "controller/launch.h"
#include "controller/layout_cache.h"
#include "controller/worker_pool.h"
#include "metrics/snapshot.h"

namespace baton::controller {

// Runs jobs on workers. It knows no gRPC and owns no thread: one thread at a time tells it what
// happened, and then calls Advance, which acts on all of that at once.
class Supervisor {
 public:
  // How often deadlines are checked, steps acknowledged and a failed write tried again.
  static constexpr absl::Duration kSweepPeriod = absl::Milliseconds(250);
  // After a restart, queued jobs wait this long, or the first worker back would decide their
  // device and their order.
  static constexpr absl::Duration kReconnectWait = absl::Seconds(3);
  // A rank of a job that this controller never knew has this long to save.
  static constexpr absl::Duration kStrayWait = absl::Minutes(10);

  struct Options {
    absl::Duration worker_grace;
    std::function<absl::Time()> clock;
  };

  // Picks up the live jobs of `jobs`, which must outlive it.
  static absl::StatusOr<std::unique_ptr<Supervisor>> Create(JobTable& jobs, Options options);

  absl::StatusOr<v1::Job> Submit(AdmittedJob admitted);
  absl::StatusOr<v1::Job> Cancel(std::string_view id_or_name, bool force);

  // `link` must stay valid until it is detached. Calls for a link that was replaced are ignored.
  absl::Status Attach(const v1::Hello& hello, WorkerLink* link);
  void Receive(const std::string& worker_id, WorkerLink* link, const v1::AttachRequest& message);
  void Detach(const std::string& worker_id, WorkerLink* link);

  // Enforces deadlines, places jobs, saves, and sends acknowledgements and commands. Call it at
  // least every kSweepPeriod. Returns the ids of the jobs that changed.
  std::vector<std::string> Advance();

  metrics::Snapshot Snapshot();

 private:
  Supervisor(JobTable& jobs, Options options);

  // The job that `rank` belongs to, if it should be running on that worker.
  LiveJob* Owner(const agent::RankKey& rank, const std::string& worker_id);
  // Notes that the job must be saved, and that its ranks may need commands.
  void Changed(const LiveJob& job);
  void Apply(const std::string& worker_id, const v1::RankEvent& event);
  void Evict(const std::string& worker_id, const Worker& worker);
  void EndStray(const std::string& worker_id, const agent::RankKey& rank, WorkerLink& link);

  void EnforceDeadlines(absl::Time now);
  void Schedule(absl::Time now);
  void Start(LiveJob& job, const Placement& placement, absl::Time now);
  bool Save();

  JobTable& jobs_;
  const Options options_;
  WorkerPool workers_;
  LayoutCache layouts_;
  // By job id, for each running job.
  std::map<std::string, Launch> launches_;
  // When to kill each stray rank that was asked to stop, by worker id and rank.
  std::map<std::pair<std::string, agent::RankKey>, absl::Time> strays_;

  // The ids of the jobs that Advance has yet to save and announce, and to instruct.
  std::set<std::string> changed_;
  std::set<std::string> to_instruct_;
  bool schedule_due_ = true;
  bool store_failing_ = false;
  absl::Time next_sweep_ = absl::InfinitePast();
  absl::Time schedule_from_ = absl::InfinitePast();
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_SUPERVISOR_H_
