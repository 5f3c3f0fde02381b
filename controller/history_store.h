#ifndef BATON_CONTROLLER_HISTORY_STORE_H_
#define BATON_CONTROLLER_HISTORY_STORE_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "baton/v1/client.pb.h"
#include "controller/database.h"

namespace baton::controller {

// What must change in one of a job's numbered lists.
struct ListChanges {
  struct Entry {
    int64_t number;
    std::string serialized;
    // Of a log line.
    int attempt = 0;
    int rank = 0;
  };

  // Ascending.
  std::deque<Entry> added;
  // The entries before this one are past the retention limit.
  int64_t keep_from = 0;
};

struct HistoryChanges {
  // First, the steps after this one go.
  std::optional<int64_t> drop_after;
  ListChanges steps;
  ListChanges events;
  ListChanges log;
};

// The number of the last entry of each list, or 0.
struct HistoryEnds {
  int64_t step = 0;
  int64_t event = 0;
  int64_t line = 0;
};

// The steps, events and log lines of all jobs. No call touches more than a slice of them, or the
// entries that it is given. For one thread at a time.
class HistoryStore {
 public:
  static const char kSchema[];

  // `database` must outlive it.
  explicit HistoryStore(Database& database) : database_(database) {}

  // Call it within a transaction, and after DropSteps if there are many to drop.
  absl::Status Apply(int64_t job, const HistoryChanges& changes);

  // These remove one slice, and return whether that was the last.
  absl::StatusOr<bool> DropSteps(int64_t job, int64_t after);
  absl::StatusOr<bool> Erase(int64_t job);

  absl::StatusOr<HistoryEnds> Ends(int64_t job);
  // From `first` to `last`, but at most `limit`.
  absl::StatusOr<std::vector<v1::StepMetrics>> Steps(int64_t job, int64_t first, int64_t last,
                                                     int limit);
  // A page of either ends early if it would be too large for a message.
  absl::StatusOr<std::vector<v1::JobEvent>> Events(int64_t job, int64_t after, int limit);
  absl::StatusOr<std::vector<v1::LogLine>> Log(int64_t job, const v1::ListLogsRequest& request,
                                               int limit);

 private:
  Database& database_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_HISTORY_STORE_H_
