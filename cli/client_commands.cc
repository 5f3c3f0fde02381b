#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "cli/checked_job.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/job_report.h"
#include "cli/progress.h"
#include "metrics/step_json.h"

namespace baton::cli {
namespace {

Exit WithClient(const ClientOptions& options,
                absl::FunctionRef<absl::StatusOr<Exit>(Client&)> command) {
  const absl::StatusOr<std::unique_ptr<Client>> client =
      Client::Connect(options.controller, options.credentials);
  if (!client.ok()) return Fail(client.status());
  const absl::StatusOr<Exit> exit = command(**client);
  return exit.ok() ? *exit : Fail(exit.status());
}

void PrintJob(const ClientOptions& options, const v1::Job& job, std::string_view text) {
  PrintResult(options.json ? JobToJson(job).text() : text);
}

absl::StatusOr<v1::Job> WatchWithProgress(Client& client, const v1::Job& job, absl::Time deadline) {
  Progress progress;
  return client.Watch(job.id(), deadline, [&](const v1::Job& now) { progress.Update(now); });
}

constexpr std::string_view kStepHeader =
    "    STEP   LM_LOSS  AUX_LOSS  GRAD_NORM  LEARNING_RATE  TOKENS/S  VALIDATION";

std::string StepRow(const v1::StepMetrics& step) {
  std::string row = absl::StrFormat("%8d  %8.4f  %8.4f  %9.4f  %13.3e  %8s", step.step(),
                                    step.lm_loss(), step.aux_loss(), step.grad_norm(),
                                    step.learning_rate(), FormatCount(step.tokens_per_second()));
  if (step.has_validation_loss()) absl::StrAppendFormat(&row, "  %10.4f", step.validation_loss());
  if (step.skipped()) row += "  skipped";
  return row;
}

}  // namespace

Exit Submit(const ClientOptions& options, const std::string& job_file, bool skip_file_checks) {
  const CheckedJob checked = CheckJobFile(job_file, skip_file_checks);
  if (!checked.valid()) {
    if (options.json) PrintResult(CheckToJson(checked).text());
    return Exit::kInvalidInput;
  }
  return WithClient(options, [&](Client& client) -> absl::StatusOr<Exit> {
    ASSIGN_OR_RETURN(const v1::Job job, client.Submit(checked.spec));
    PrintJob(options, job, absl::StrCat("Submitted ", job.name(), " with id ", job.id()));
    if (!job.pending_reason().empty())
      PrintMessage(absl::StrCat("Waiting: ", job.pending_reason()));
    return Exit::kSuccess;
  });
}

Exit List(const ClientOptions& options, int limit) {
  return WithClient(options, [&](Client& client) -> absl::StatusOr<Exit> {
    ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, client.List(limit));
    if (options.json) {
      std::vector<Json> items;
      items.reserve(jobs.size());
      for (const v1::Job& job : jobs) items.push_back(JobToJson(job));
      PrintResult(Json::Object({{"jobs", Json::Array(items)}}).text());
    } else {
      PrintResult(JobTable(jobs));
    }
    return Exit::kSuccess;
  });
}

Exit Status(const ClientOptions& options, const std::string& job) {
  return WithClient(options, [&](Client& client) -> absl::StatusOr<Exit> {
    ASSIGN_OR_RETURN(const v1::Job found, client.Get(job));
    PrintJob(options, found, JobDetails(found));
    return Exit::kSuccess;
  });
}

Exit Wait(const ClientOptions& options, const std::string& job,
          std::optional<double> timeout_seconds) {
  const absl::Time deadline =
      timeout_seconds ? absl::Now() + absl::Seconds(*timeout_seconds) : absl::InfiniteFuture();
  return WithClient(options, [&](Client& client) -> absl::StatusOr<Exit> {
    ASSIGN_OR_RETURN(const v1::Job found, client.Get(job));
    const absl::StatusOr<v1::Job> ended =
        found.has_end_time() ? found : WatchWithProgress(client, found, deadline);
    if (absl::IsDeadlineExceeded(ended.status())) {
      return absl::DeadlineExceededError(
          absl::StrCat(found.name(), " has not ended after ", timeout_seconds.value_or(0), " s"));
    }
    RETURN_IF_ERROR(ended.status());
    if (ended->has_error()) PrintMessage(absl::StrCat("baton: ", DescribeError(ended->error())));
    PrintJob(options, *ended, Outcome(*ended));
    return ended->state() == v1::JOB_STATE_SUCCEEDED ? Exit::kSuccess : Exit::kFailed;
  });
}

Exit Cancel(const ClientOptions& options, const std::string& job, bool force, bool no_wait) {
  return WithClient(options, [&](Client& client) -> absl::StatusOr<Exit> {
    ASSIGN_OR_RETURN(v1::Job cancelled, client.Cancel(job, force));
    bool lost_work = false;
    if (!no_wait && !cancelled.has_end_time()) {
      if (!force) PrintMessage("Waiting for the ranks to save; --force stops them without saving");
      ASSIGN_OR_RETURN(cancelled,
                       client.Watch(cancelled.id(), absl::InfiniteFuture(), [](const v1::Job&) {}));
      if (cancelled.has_error())
        PrintMessage(absl::StrCat("baton: ", DescribeError(cancelled.error())));
      lost_work = cancelled.has_error() || (!force && !IsSaved(cancelled) && cancelled.step() > 0);
    }
    PrintJob(options, cancelled,
             cancelled.has_end_time() ? Outcome(cancelled)
                                      : absl::StrCat(cancelled.name(), " is stopping"));
    return lost_work ? Exit::kFailed : Exit::kSuccess;
  });
}

Exit Metrics(const ClientOptions& options, const std::string& job, int64_t from_step, bool follow) {
  return WithClient(options, [&](Client& client) -> absl::StatusOr<Exit> {
    ASSIGN_OR_RETURN(const v1::Job found, client.Get(job));
    v1::StreamMetricsRequest request;
    request.set_job(found.id());
    request.set_from_step(from_step);
    request.set_follow(follow);
    if (!options.json) PrintResult(kStepHeader);
    RETURN_IF_ERROR(client.StreamMetrics(request, [&](const v1::StreamMetricsResponse& response) {
      PrintResult(absl::StrJoin(response.steps(), "\n", [&](std::string* out, const auto& step) {
        *out += options.json ? metrics::StepToJson(step) : StepRow(step);
      }));
    }));
    return Exit::kSuccess;
  });
}

}  // namespace baton::cli
