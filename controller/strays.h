#ifndef BATON_CONTROLLER_STRAYS_H_
#define BATON_CONTROLLER_STRAYS_H_

#include <map>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "controller/job_table.h"
#include "controller/worker_pool.h"

namespace baton::controller {

// Ends the ranks that workers hold and no job runs. Those of an attempt that was given up are
// killed. Those whose launch the database has lost may be ahead of every checkpoint, so they save
// first. For one thread at a time.
class Strays {
 public:
  // How long they have to save.
  static constexpr absl::Duration kSaveWait = absl::Minutes(10);

  // Both must outlive it.
  Strays(JobTable& jobs, WorkerPool& workers) : jobs_(jobs), workers_(workers) {}

  // For a rank on a connected worker.
  void End(const std::string& worker_id, const RankKey& rank, absl::Time now);
  void OnExit(const std::string& worker_id, const RankKey& rank);
  void EnforceDeadlines(absl::Time now);

  // Why `job` must not be launched yet, or "". Nobody knows which checkpoint directory a stray has
  // locked, so it holds up every job that has not had its own.
  std::string Hold(const LiveJob& job) const;

 private:
  void RecallFirstLaunches(absl::Time now);

  JobTable& jobs_;
  WorkerPool& workers_;
  // For the ranks that are saving, by rank and worker id: when to kill them.
  std::map<std::pair<RankKey, std::string>, absl::Time> saving_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_STRAYS_H_
