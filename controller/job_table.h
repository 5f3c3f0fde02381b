#ifndef BATON_CONTROLLER_JOB_TABLE_H_
#define BATON_CONTROLLER_JOB_TABLE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/random/random.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "baton/v1/client.pb.h"
#include "controller/admission.h"
#include "controller/job_store.h"
#include "controller/live_job.h"

namespace baton::controller {

struct StepPage {
  std::vector<v1::StepMetrics> steps;
  // The page is full, so more steps may be saved already.
  bool more = false;
  // The job has ended, and all its steps are saved.
  bool job_ended = false;
};

// Every job: the live ones in memory, ahead of the store, and the ended ones in the store alone.
// For one thread at a time.
class JobTable {
 public:
  // Loads the live jobs.
  static absl::StatusOr<std::unique_ptr<JobTable>> Open(std::unique_ptr<JobStore> store,
                                                        absl::Time now);

  // Returns once the new job is on disk. AlreadyExists if a live job has its name or its
  // checkpoint directory.
  absl::StatusOr<LiveJob*> Add(AdmittedJob admitted, absl::Time now);

  // Oldest first. A job that has ended stays here until it is saved.
  std::map<int64_t, LiveJob>& live() { return live_; }
  // Null if the job is not in live().
  LiveJob* FindById(std::string_view id);
  LiveJob* Find(std::string_view id_or_name);

  // The last jobs that this process saw end, newest first.
  const std::deque<v1::Job>& recently_ended() const { return recently_ended_; }

  // Writes the changes of these live jobs in one transaction, and drops those that have ended.
  absl::Status Save(const std::vector<LiveJob*>& jobs);

  absl::StatusOr<v1::Job> Get(std::string_view id_or_name);
  absl::StatusOr<v1::ListJobsResponse> List(const v1::ListJobsRequest& request);
  // The saved steps from `from` on, or the first thousand of them.
  absl::StatusOr<StepPage> Steps(std::string_view id, int64_t from);
  std::map<v1::JobState, int64_t> CountByState() const;

 private:
  explicit JobTable(std::unique_ptr<JobStore> store);

  LiveJob& Insert(LiveJob job);

  const std::unique_ptr<JobStore> store_;
  std::map<int64_t, LiveJob> live_;
  absl::flat_hash_map<std::string, LiveJob*> by_id_;
  std::map<v1::JobState, int64_t> ended_counts_;
  static constexpr size_t kRecentlyEnded = 32;
  std::deque<v1::Job> recently_ended_;
  int64_t last_number_ = 0;
  absl::BitGen random_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_JOB_TABLE_H_
