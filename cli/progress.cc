#include "cli/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "cli/job_report.h"
#include "cli/output.h"
#include "cli/precision_report.h"
#include "cli/terminal.h"

namespace baton::cli {
namespace {

std::vector<std::string> NewWarnings(const v1::Job& job, const v1::Job& previous) {
  std::vector<std::string> lines;
  const std::vector<std::string> shown = AllWarnings(previous);
  for (const std::string& warning : AllWarnings(job)) {
    if (std::ranges::find(shown, warning) == shown.end()) {
      lines.push_back(HangingIndent("Warning: ", warning));
    }
  }
  return lines;
}

}  // namespace

void WarningPrinter::Update(const v1::Job& job) {
  for (const std::string& line : NewWarnings(job, previous_)) PrintMessage(line);
  previous_ = job;
}

Progress::Progress() : on_terminal_(IsSmartTerminal(STDERR_FILENO)) {}

Progress::~Progress() {
  if (!line_.empty()) Draw("");
}

void Progress::Update(const v1::Job& job) {
  absl::MutexLock lock(mutex_);
  if (job.attempt() != previous_.attempt()) first_step_ = 0;
  ReportState(job);
  ReportStart(job);
  if (job.has_latest_metrics() && job.step() != previous_.step() &&
      job.step() > job.resumed_step()) {
    ReportStep(job);
  }
  ReportEvents(job);
  previous_ = job;
}

void Progress::Say(std::string_view text) {
  absl::MutexLock lock(mutex_);
  Print(text);
}

void Progress::ReportState(const v1::Job& job) {
  // A notice follows, to say that the job recovers. One that does not is reported by the command.
  if (job.has_last_failure() && !job.has_error() &&
      job.last_failure().attempt() != previous_.last_failure().attempt()) {
    Print(absl::StrCat("Attempt ", job.last_failure().attempt(),
                       " failed: ", DescribeError(job.last_failure())));
  }
  if (job.state() != previous_.state() && job.state() == v1::JOB_STATE_PAUSED) {
    Print(absl::StrCat("Paused at step ", job.step(), "; `baton resume ", job.name(), "` goes on"));
  }
  if (!job.pending_reason().empty() && job.pending_reason() != previous_.pending_reason()) {
    Print(absl::StrCat("Waiting: ", job.pending_reason()));
  }
  for (const std::string& line : NewWarnings(job, previous_)) Print(line);
}

void Progress::ReportStart(const v1::Job& job) {
  if (job.has_layout() && DescribeLayoutInUse(job) != DescribeLayoutInUse(previous_)) {
    Print(absl::StrCat("Layout: ", DescribeLayoutInUse(job)));
  }
  if (job.has_runtime() &&
      (!previous_.has_runtime() || DescribeRuntime(job) != DescribeRuntime(previous_))) {
    Print(absl::StrCat("Runtime: ", DescribeRuntime(job)));
  }
  if (!job.resumed_from().empty() && job.resumed_from() != previous_.resumed_from()) {
    Print(
        job.resumed_step() < job.total_steps()
            ? absl::StrCat("Resuming after step ", job.resumed_step(), " from ", job.resumed_from())
            : "The checkpoint is already at the last step; raise training.steps to train on");
  }
}

void Progress::ReportEvents(const v1::Job& job) {
  const int64_t shown = previous_.notices().empty() ? 0 : previous_.notices().rbegin()->number();
  for (const v1::JobNotice& notice : job.notices()) {
    const bool is_warning =
        std::ranges::find(job.warnings(), notice.text()) != job.warnings().end();
    if (notice.number() > shown && !is_warning) Print(HangingIndent("Notice: ", notice.text()));
  }
  if (const v1::Validation& validation = job.latest_validation();
      validation.step() > std::max(previous_.latest_validation().step(), job.resumed_step())) {
    Print(absl::StrCat("step ", validation.step(), "  ", DescribeEvaluation(validation)));
  }
  if (const int64_t step = ComparedStep(job); step > 0 && step != ComparedStep(previous_)) {
    Print(absl::StrCat("step ", step, "  ", DescribeLargestError(job.latest_metrics())));
  }
  if (const v1::CheckpointSaved& saved = job.last_checkpoint();
      saved.step() > std::max(previous_.last_checkpoint().step(), job.resumed_step())) {
    Print(absl::StrCat("step ", saved.step(), "  saved ", saved.path()));
  }
}

void Progress::ReportStep(const v1::Job& job) {
  const absl::Time now = absl::Now();
  if (first_step_ == 0) {
    first_step_ = job.step();
    first_step_time_ = now;
  }
  if (now < next_report_ && job.step() < job.total_steps()) return;
  // A log gets a line every few seconds at first, and one a minute in the end.
  const absl::Duration elapsed = now - first_step_time_;
  next_report_ =
      now + (on_terminal_ ? absl::Milliseconds(100)
                          : std::clamp(elapsed / 10, absl::Seconds(2), absl::Minutes(1)));

  const v1::StepMetrics& step = job.latest_metrics();
  std::string line =
      absl::StrFormat("step %d/%d  loss %.4f  %s tokens/s", job.step(), job.total_steps(),
                      step.lm_loss(), FormatCount(step.tokens_per_second()));
  // The mean pace includes evaluations and saves, but not the slow first step.
  if (const int64_t measured = job.step() - first_step_, left = job.total_steps() - job.step();
      measured > 0 || left == 0) {
    absl::StrAppend(&line, "  ", FormatTimeSpan(elapsed / std::max<int64_t>(1, measured) * left),
                    " left");
  }
  if (step.has_loss_scale()) absl::StrAppend(&line, "  loss scale ", LossScaleText(step));
  // Last, because a narrow terminal cuts the line.
  if (const std::string routing = DescribeRouting(step); !routing.empty()) {
    absl::StrAppend(&line, "  ", routing);
  }
  if (on_terminal_) {
    line_ = line;
    Draw(line_);
  } else {
    PrintMessage(line);
  }
}

void Progress::Print(std::string_view text) {
  if (!line_.empty()) Draw("");
  PrintMessage(text);
  if (!line_.empty()) Draw(line_);
}

void Progress::Draw(std::string_view line) {
  // A line that wraps could not be erased.
  if (const std::optional<int> columns = TerminalColumns(STDERR_FILENO))
    line = line.substr(0, *columns - 1);
  absl::FPrintF(stderr, "\r%s\x1b[K", line);
}

}  // namespace baton::cli
