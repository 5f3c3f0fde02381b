#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/checked_job.h"
#include "cli/clients/commands.h"
#include "cli/job_json.h"
#include "cli/job_report.h"
#include "cli/progress.h"

namespace baton::cli {
namespace {

absl::StatusOr<v1::Job> AwaitEndWithProgress(Session& session, const v1::Job& job,
                                             const Waiting& waiting) {
  Progress progress;
  return session.Await(job, waiting, absl::StrCat(job.name(), " has not ended"),
                       [&](const v1::Job& now) {
                         progress.Update(now);
                         return false;
                       });
}

}  // namespace

Exit Submit(const ClientOptions& client, const SubmitOptions& options) {
  // The job of a repeated request may own the checkpoint directory by now.
  const FileChecks checks = options.skip_file_checks     ? FileChecks::kNone
                            : options.request_id.empty() ? FileChecks::kAll
                                                         : FileChecks::kAllUnlessInUse;
  const CheckedJob checked = CheckJobFile(options.job_file, checks);
  if (!checked.valid()) {
    if (client.json) PrintResult(CheckToJson(checked).text());
    return Exit::kInvalidInput;
  }
  return WithSession(client, [&](Session& session) -> absl::StatusOr<Exit> {
    ASSIGN_OR_RETURN(const v1::Job job, session.client.Submit(checked.spec, options.request_id));
    session.PrintJob(job, absl::StrCat("Submitted ", job.name(), " with id ", job.id()));
    PrintPendingReason(job);
    return Exit::kSuccess;
  });
}

absl::StatusOr<Exit> List(Session& session, int64_t limit) {
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, session.client.List(limit));
  PrintResult(session.json ? Json::Object({{"jobs", Json::Array(jobs, JobToJson)}}).text()
                           : JobTable(jobs));
  return Exit::kSuccess;
}

absl::StatusOr<Exit> Status(Session& session, const std::string& job) {
  ASSIGN_OR_RETURN(const v1::Job found, session.client.Get(job));
  session.PrintJob(found, JobDetails(found));
  return Exit::kSuccess;
}

absl::StatusOr<Exit> Wait(Session& session, const std::string& job, const Waiting& waiting) {
  ASSIGN_OR_RETURN(const v1::Job found, session.client.Get(job));
  ASSIGN_OR_RETURN(const v1::Job ended, AwaitEndWithProgress(session, found, waiting));
  PrintError(ended);
  session.PrintJob(ended, Outcome(ended));
  return ended.state() == v1::JOB_STATE_SUCCEEDED ? Exit::kSuccess : Exit::kFailed;
}

absl::StatusOr<Exit> Cancel(Session& session, const std::string& job, bool force,
                            const Waiting& waiting) {
  ASSIGN_OR_RETURN(v1::Job cancelled, session.client.Cancel(job, force));
  bool lost_work = false;
  if (!waiting.no_wait && !cancelled.has_end_time()) {
    if (!force) PrintMessage("Waiting for the ranks to save; --force stops them without saving");
    WarningPrinter warnings;
    ASSIGN_OR_RETURN(cancelled, session.Await(cancelled, waiting,
                                              absl::StrCat(cancelled.name(), " has not ended"),
                                              [&](const v1::Job& now) {
                                                warnings.Update(now);
                                                return false;
                                              }));
    PrintError(cancelled);
    lost_work = cancelled.has_error() || (!force && !IsSaved(cancelled));
    if (lost_work && !cancelled.has_error()) PrintLostSteps(cancelled);
  }
  session.PrintJob(cancelled, cancelled.has_end_time()
                                  ? Outcome(cancelled)
                                  : absl::StrCat(cancelled.name(), " is stopping"));
  return lost_work ? Exit::kFailed : Exit::kSuccess;
}

absl::StatusOr<Exit> Delete(Session& session, const std::string& job) {
  ASSIGN_OR_RETURN(const v1::Job deleted, session.client.Delete(job));
  std::string text = absl::StrCat("Deleted ", deleted.name(), " with id ", deleted.id());
  if (deleted.has_last_checkpoint()) {
    absl::StrAppend(&text, "; its checkpoints stay in ", deleted.spec().checkpoint().directory());
  }
  session.PrintJob(deleted, text);
  return Exit::kSuccess;
}

}  // namespace baton::cli
