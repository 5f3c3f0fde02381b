#ifndef BATON_CONTROLLER_JOB_STORE_H_
#define BATON_CONTROLLER_JOB_STORE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/file_system.h"
#include "baton/v1/store.pb.h"
#include "controller/database.h"

namespace baton::controller {

inline bool HasEnded(const v1::Job& job) {
  return job.state() == v1::JOB_STATE_SUCCEEDED || job.state() == v1::JOB_STATE_FAILED ||
         job.state() == v1::JOB_STATE_CANCELLED;
}

// What must change in a job's stored steps.
struct StepChanges {
  // First, the steps after this one go.
  std::optional<int64_t> drop_after;
  // Then these are added, or replace those with their number.
  std::vector<v1::StepMetrics> steps;
};

// Jobs and their steps in SQLite; docs/operations.md has the schema. For one thread at a time.
class JobStore {
 public:
  static constexpr int kSchemaVersion = 1;

  struct Update {
    int64_t job_number;
    // Null if only steps changed.
    const v1::JobRecord* record;
    const StepChanges* steps;
  };

  // Holds `state_dir` against other controllers while the store lives. Empty means in memory.
  static absl::StatusOr<std::unique_ptr<JobStore>> Open(const std::string& state_dir);

  // All or nothing. It waits for the disk only if a record changed, so steps alone survive the
  // death of the process but perhaps not a power cut.
  absl::Status Write(std::span<const Update> updates);

  // The job with this id, or else the newest with this name.
  absl::StatusOr<v1::JobRecord> Find(std::string_view id_or_name);
  // Oldest first.
  absl::StatusOr<std::vector<v1::JobRecord>> LiveJobs();
  // Newest first.
  absl::StatusOr<std::vector<v1::JobRecord>> JobsBefore(int64_t number, int limit);
  // 0 if there is no job.
  absl::StatusOr<int64_t> LastJobNumber();
  absl::StatusOr<std::map<v1::JobState, int64_t>> CountJobs();

  absl::StatusOr<std::vector<v1::StepMetrics>> Steps(int64_t job_number, int64_t from, int limit);
  absl::StatusOr<std::optional<v1::StepMetrics>> LastStep(int64_t job_number);

 private:
  JobStore(std::unique_ptr<FileLock> lock, std::unique_ptr<Database> database);

  absl::Status Apply(const Update& update);

  const std::unique_ptr<FileLock> lock_;
  const std::unique_ptr<Database> database_;
  std::optional<bool> syncing_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_JOB_STORE_H_
