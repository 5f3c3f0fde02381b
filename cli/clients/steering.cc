#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/checked_job.h"
#include "cli/clients/commands.h"
#include "cli/job_json.h"
#include "cli/job_report.h"
#include "cli/progress.h"
#include "spec/job_file.h"

namespace baton::cli {
namespace {

bool IsPaused(const v1::Job& job) { return job.state() == v1::JOB_STATE_PAUSED; }

absl::StatusOr<CheckedJob> ChangedJob(const v1::Job& job, const ResumeOptions& options) {
  const bool from_file = !options.job_file.empty();
  spec::Problems problems(options.job_file);
  v1::JobSpec settings =
      from_file ? spec::ReadJobFile(problems) : WithoutDerivedDefaults(job.spec());
  RETURN_IF_ERROR(ApplyChanges(options.changes, settings));
  // Bad data is best found before a running job stops for it. The checkpoint directory may be in
  // use, by this very job.
  const bool new_data = from_file || !options.changes.blend.empty();
  return CheckJob(std::move(settings), std::move(problems),
                  new_data && !options.skip_file_checks ? FileChecks::kData : FileChecks::kNone);
}

}  // namespace

absl::StatusOr<Exit> Pause(Session& session, const std::string& job, const Waiting& waiting) {
  ASSIGN_OR_RETURN(const v1::Job asked, session.client.Pause(job));
  if (IsPaused(asked) || waiting.no_wait) {
    session.PrintJob(asked,
                     IsPaused(asked) ? Outcome(asked) : absl::StrCat(asked.name(), " is pausing"));
    return Exit::kSuccess;
  }
  // Someone else may resume it before we have seen it paused.
  const auto resumed = [&](const v1::Job& now) { return now.attempt() > asked.attempt(); };
  WarningPrinter warnings;
  ASSIGN_OR_RETURN(const v1::Job now,
                   session.Await(asked, waiting, absl::StrCat(asked.name(), " has not paused"),
                                 [&](const v1::Job& now) {
                                   warnings.Update(now);
                                   return IsPaused(now) || resumed(now);
                                 }));
  if (!IsPaused(now) && resumed(now)) {
    return absl::AbortedError(absl::StrCat(now.name(), " was resumed in the meantime"));
  }
  PrintError(now);
  if (!now.has_error() && !IsSaved(now)) PrintLostSteps(now);
  session.PrintJob(now, Outcome(now));
  return !now.has_error() && IsSaved(now) ? Exit::kSuccess : Exit::kFailed;
}

absl::StatusOr<Exit> Resume(Session& session, const std::string& job,
                            const ResumeOptions& options) {
  v1::ResumeJobRequest request;
  request.set_job(job);
  if (!options.job_file.empty() || !options.changes.empty()) {
    ASSIGN_OR_RETURN(v1::Job found, session.client.Get(job));
    // A job that stops for earlier changes shows them only afterwards, and we would undo them.
    if (found.stopping()) PrintMessage("Waiting for the ranks to stop");
    ASSIGN_OR_RETURN(
        found, session.Await(found, {}, "", [](const v1::Job& now) { return !now.stopping(); }));
    ASSIGN_OR_RETURN(const CheckedJob changed, ChangedJob(found, options));
    if (!changed.valid()) {
      if (session.json) PrintResult(CheckToJson(changed).text());
      return Exit::kInvalidInput;
    }
    request.set_job(found.id());
    *request.mutable_spec() = changed.spec;
  }
  ASSIGN_OR_RETURN(const v1::Job resumed, session.client.Resume(request));
  session.PrintJob(
      resumed,
      absl::StrCat(resumed.name(), resumed.stopping() ? " saves, and then resumes" : " resumes"));
  PrintPendingReason(resumed);
  return Exit::kSuccess;
}

absl::StatusOr<Exit> Rollback(Session& session, const std::string& job,
                              const RollbackOptions& options) {
  v1::RollbackJobRequest request;
  request.set_job(job);
  if (options.step) request.set_step(*options.step);
  if (options.skip) {
    ASSIGN_OR_RETURN(const StepRange skipped, ParseStepRange(*options.skip));
    request.set_first_skipped_step(skipped.first);
    request.set_last_skipped_step(skipped.last);
  }
  ASSIGN_OR_RETURN(const v1::RollbackJobResponse response, session.client.Rollback(request));
  const v1::Job& now = response.job();
  std::string text = absl::StrCat(now.name(), " goes back to step ", response.step());
  if (options.skip) {
    absl::StrAppend(&text, ", and skips the batches of steps ", request.first_skipped_step(),
                    " to ", request.last_skipped_step());
  }
  Json::Members members = JobMembers(now);
  members.emplace_back("rollback_step", response.step());
  session.Print(Json::Object(members), text);
  return Exit::kSuccess;
}

absl::StatusOr<Exit> SaveCheckpoint(Session& session, const std::string& job,
                                    const Waiting& waiting) {
  ASSIGN_OR_RETURN(const v1::SaveCheckpointResponse asked, session.client.SaveCheckpoint(job));
  const std::string& name = asked.job().name();
  if (waiting.no_wait) {
    session.PrintJob(asked.job(), absl::StrCat(name, " saves at its next step"));
    return Exit::kSuccess;
  }
  const auto answered = [&](const v1::Job& now) {
    return now.answered_save_request() >= asked.request();
  };
  ASSIGN_OR_RETURN(
      const v1::Job now,
      session.Await(asked.job(), waiting, absl::StrCat(name, " has not saved"),
                    [&](const v1::Job& now) { return answered(now) || IsPaused(now); }));
  if (answered(now) && !now.save_error().empty()) {
    return absl::DataLossError(absl::StrCat(name, " could not save: ", now.save_error()));
  }
  // The save of a stop serves as well as the one that was asked for.
  if (!answered(now) && !(now.has_last_checkpoint() && IsSaved(now))) {
    PrintError(now);
    return absl::AbortedError(absl::StrCat("nothing was saved: ", Outcome(now)));
  }
  const v1::CheckpointSaved& saved = now.last_checkpoint();
  session.PrintJob(now, absl::StrCat(name, " saved step ", saved.step(), " in ", saved.path()));
  return Exit::kSuccess;
}

}  // namespace baton::cli
