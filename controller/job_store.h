#ifndef BATON_CONTROLLER_JOB_STORE_H_
#define BATON_CONTROLLER_JOB_STORE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/file_system.h"
#include "baton/v1/store.pb.h"
#include "controller/database.h"
#include "controller/history_store.h"

namespace baton::controller {

inline bool HasEnded(const v1::Job& job) {
  return job.state() == v1::JOB_STATE_SUCCEEDED || job.state() == v1::JOB_STATE_FAILED ||
         job.state() == v1::JOB_STATE_CANCELLED;
}

// The controller's SQLite database; docs/operations.md has the schema. For one thread at a time.
class JobStore {
 public:
  static constexpr int kSchemaVersion = 1;

  struct Update {
    const v1::JobRecord* record;
    // Otherwise only `changed_ranks` of its attempt are written, which keeps the cost of an event
    // apart from the size of the job.
    bool whole = true;
    const std::set<int>* changed_ranks = nullptr;
    const HistoryChanges* history = nullptr;
    // The SubmitJob request that created the job, in its first update.
    std::string_view request_id = {};
  };

  // Holds `state_dir` against other controllers while the store lives. Empty means a file without
  // a name, which goes with the store.
  static absl::StatusOr<std::unique_ptr<JobStore>> Open(const std::string& state_dir);

  // All or nothing. It waits for the disk only if a whole record is written, so steps alone survive
  // the death of the process but perhaps not a power cut.
  absl::Status Write(std::span<const Update> updates);

  // The job with this id, or else the newest with this name.
  absl::StatusOr<v1::JobRecord> Find(std::string_view id_or_name);
  absl::StatusOr<bool> Has(std::string_view id);
  // The id of the job that a request created, or "".
  absl::StatusOr<std::string> JobOfRequest(std::string_view request_id);
  // Oldest first.
  absl::StatusOr<std::vector<v1::JobRecord>> LiveJobs();
  // Newest first. There are fewer than `limit` if they are large, but at least one if any is left.
  absl::StatusOr<std::vector<v1::JobRecord>> JobsBefore(int64_t number, int limit);
  absl::StatusOr<bool> HasJobBefore(int64_t number);
  // The jobs that ended first, in that order.
  absl::StatusOr<std::vector<v1::JobRecord>> FirstEnded(int limit);
  // The highest that is in use, or 0.
  absl::StatusOr<int64_t> LastJobNumber();
  absl::StatusOr<std::map<v1::JobState, int64_t>> CountJobs();

  // The jobs go at once, and their histories through CollectGarbage.
  absl::Status Delete(std::span<const int64_t> numbers);
  // Does a few milliseconds of that work, if there is any.
  absl::Status CollectGarbage();

  HistoryStore& history() { return history_; }

  absl::StatusOr<std::vector<v1::WorkerRecord>> Workers();
  // A record that holds only a name is removed.
  absl::Status WriteWorkers(std::span<const v1::WorkerRecord> workers);

 private:
  JobStore(std::unique_ptr<FileLock> lock, std::unique_ptr<Database> database);

  absl::Status Transaction(bool sync, absl::FunctionRef<absl::Status()> body);
  absl::Status Apply(const Update& update);
  absl::Status WriteRecord(const v1::JobRecord& record);
  absl::Status ReadChangedRanks(v1::JobRecord& record);

  const std::unique_ptr<FileLock> lock_;
  const std::unique_ptr<Database> database_;
  HistoryStore history_;
  std::optional<bool> syncing_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_JOB_STORE_H_
