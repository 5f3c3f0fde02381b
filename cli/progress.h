#ifndef BATON_CLI_PROGRESS_H_
#define BATON_CLI_PROGRESS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "baton/v1/client.pb.h"

namespace baton::cli {

// Prints each of a job's warnings as it appears, for a command that waits in silence otherwise.
class WarningPrinter {
 public:
  void Update(const v1::Job& job);

 private:
  v1::Job previous_;
};

// Narrates a job on standard error: a line for each event, and its progress as one line that
// updates on a terminal, or as occasional lines in a log. Thread-safe.
class Progress {
 public:
  Progress();
  // Erases the updating line.
  ~Progress();

  void Update(const v1::Job& job);
  void Say(std::string_view text);

 private:
  void ReportState(const v1::Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReportStart(const v1::Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReportEvents(const v1::Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReportStep(const v1::Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Print(std::string_view text) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  static void Draw(std::string_view line);

  const bool on_terminal_;
  absl::Mutex mutex_;
  v1::Job previous_ ABSL_GUARDED_BY(mutex_);
  std::string line_ ABSL_GUARDED_BY(mutex_);
  absl::Time next_report_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  // The first step seen of this attempt, from which the pace is measured; 0 before it.
  int64_t first_step_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time first_step_time_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace baton::cli

#endif  // BATON_CLI_PROGRESS_H_
