#ifndef BATON_CONTROLLER_SUPERVISOR_H_
#define BATON_CONTROLLER_SUPERVISOR_H_

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "baton/v1/client.pb.h"
#include "baton/v1/worker.pb.h"
#include "controller/admission.h"
#include "controller/cluster.h"
#include "controller/examinations.h"
#include "controller/job_table.h"
#include "controller/launcher.h"
#include "controller/offload.h"
#include "controller/scheduler.h"
#include "controller/steering.h"
#include "controller/strays.h"
#include "controller/watchdog.h"
#include "controller/worker_pool.h"
#include "metrics/snapshot.h"

namespace baton::controller {

// Runs jobs on workers. It knows no gRPC and owns no thread: one thread at a time tells it what
// happened, and then calls Advance, which acts on all of that at once.
class Supervisor {
 public:
  // How often deadlines are checked, steps acknowledged and a failed write tried again.
  static constexpr absl::Duration kSweepPeriod = absl::Milliseconds(250);

  struct Options {
    absl::Duration worker_grace;
    std::function<absl::Time()> clock;
    // Apart, so that planning never delays a recovery.
    Offload compile = RunAtOnce;
    Offload plan = RunAtOnce;
  };

  // Picks up the live jobs of `jobs`, which must outlive it.
  static absl::StatusOr<std::unique_ptr<Supervisor>> Create(JobTable& jobs, Options options);

  // A repeated `request_id` gives the job that it created.
  absl::StatusOr<v1::Job> Submit(AdmittedJob admitted, std::string_view request_id = "");
  Steering& steering() { return steering_; }
  Examinations& examinations() { return examinations_; }

  // `link` must stay valid until it is detached. Calls for a link that was replaced are ignored.
  absl::Status Attach(const v1::Hello& hello, WorkerLink* link);
  void Receive(const std::string& worker_id, WorkerLink* link, const v1::AttachRequest& message);
  void Detach(const std::string& worker_id, WorkerLink* link);

  // Enforces deadlines, places jobs, saves, and sends acknowledgements and commands. Call it
  // again within UntilDue. Returns the ids of the jobs that changed.
  std::set<std::string> Advance();
  absl::Duration UntilDue() const;

  absl::StatusOr<v1::ListWorkersResponse> ListWorkers(const v1::ListWorkersRequest& request) const;
  metrics::Snapshot Snapshot() const;

 private:
  Supervisor(JobTable& jobs, std::vector<v1::WorkerRecord> workers, Options options);

  void Apply(const std::string& worker_id, const v1::RankEvent& event, absl::Time now);
  void Evict(const std::string& worker_id, const Worker& worker);
  // Lets the other parts act on the jobs that changed.
  void FollowUp(absl::Time now);
  // A large cluster is scheduled only once a sweep, whatever happens in it.
  bool IsSmall() const;

  const Options options_;
  Cluster cluster_;
  Strays strays_;
  Watchdog watchdog_;
  Scheduler scheduler_;
  Launcher launcher_;
  Steering steering_;
  Examinations examinations_;

  bool schedule_due_ = true;
  absl::Time next_sweep_ = absl::InfinitePast();
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_SUPERVISOR_H_
