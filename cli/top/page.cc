#include "cli/top/page.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/terminal_text.h"
#include "base/timestamps.h"
#include "cli/job_report.h"
#include "cli/output.h"
#include "cli/precision_report.h"
#include "ftxui/screen/screen.hpp"
#include "metrics/slowest_rank.h"
#include "metrics/totals.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

using ftxui::Color;
using ftxui::Element;
using ftxui::Elements;
using ftxui::text;

bool IsTraining(const v1::Job& job) {
  return job.state() == v1::JOB_STATE_RUNNING && job.has_latest_metrics();
}

Element DrawHeading(const TopView& view, bool keys) {
  std::map<v1::JobState, int> live;
  for (const v1::Job& job : view.jobs) {
    if (!job.has_end_time()) ++live[job.state()];
  }
  std::string line = absl::StrCat(Plural(view.workers, "worker"), ", ", view.busy_slots, "/",
                                  view.slots, " slots busy");
  for (const auto& [state, count] : live)
    absl::StrAppend(&line, ", ", count, " ", spec::EnumName(state));
  return ftxui::hbox({text("baton  ") | ftxui::bold, text(line) | ftxui::flex,
                      text(keys ? " ↑↓ job  q quit" : "") | ftxui::dim});
}

std::vector<std::string> JobRow(const v1::Job& job, absl::Time now) {
  const v1::StepMetrics& step = job.latest_metrics();
  const v1::JobTotals& totals = job.totals();
  const bool training = IsTraining(job);
  // At the pace so far, which includes evaluations and saves.
  const absl::Duration left = absl::Seconds(metrics::ActiveSeconds(totals, now)) *
                              (job.total_steps() - job.step()) /
                              std::max<int64_t>(1, totals.steps());
  return {TerminalLine(job.name()),
          spec::EnumName(job.state()),
          absl::StrCat(job.step(), "/", job.total_steps()),
          job.has_latest_metrics() ? absl::StrFormat("%.4f", step.lm_loss()) : "-",
          training ? FormatCount(step.tokens_per_second()) : "-",
          training && step.has_mfu() ? FormatShare(step.mfu()) : "-",
          RanksText(job),
          training && totals.steps() > 0 ? FormatTimeSpan(left) : "-"};
}

Color ColourOf(const v1::Job& job) {
  if (job.state() == v1::JOB_STATE_FAILED) return Color::Red;
  if (job.state() == v1::JOB_STATE_RECOVERING || !job.warnings().empty()) return Color::Yellow;
  return Color::Default;
}

// `count` jobs around the chosen one.
Element DrawJobs(const TopView& view, int count, int columns) {
  const int chosen =
      std::ranges::find(view.jobs, view.chosen.id(), &v1::Job::id) - view.jobs.begin();
  const int first = std::clamp<int>(chosen - count / 2, 0, std::ssize(view.jobs) - count);
  Rows rows = {{"NAME", "STATE", "STEP", "LOSS", "TOKENS/S", "MFU", "RANKS", "LEFT"}};
  for (int i = first; i < first + count; ++i) rows.push_back(JobRow(view.jobs[i], view.time));
  // Names give way to the figures.
  Rows figures = rows;
  for (std::vector<std::string>& row : figures) row[0].clear();
  const size_t longest_name = std::max<int>(12, columns - 6 - FormatTable(figures).find('\n'));
  for (std::vector<std::string>& row : rows) {
    if (row[0].size() > longest_name) row[0] = row[0].substr(0, longest_name - 1) + "~";
  }
  Elements lines;
  const std::string table = FormatTable(rows);
  for (const std::string_view line : absl::StrSplit(table, '\n')) {
    const int index = first + std::ssize(lines) - 1;
    const bool heading = lines.empty();
    const Element row = text(absl::StrCat(!heading && index == chosen ? "> " : "  ", line));
    lines.push_back(heading ? row | ftxui::dim
                            : row | ftxui::color(ColourOf(view.jobs[index])) |
                                  (index == chosen ? ftxui::bold : ftxui::nothing));
  }
  return ftxui::vbox(std::move(lines));
}

std::string Join(std::vector<std::string> parts) {
  std::erase(parts, "");
  return absl::StrJoin(parts, "   ");
}

std::string TrainingFacts(const v1::Job& job) {
  if (!job.has_latest_metrics()) return "";
  const v1::StepMetrics& step = job.latest_metrics();
  const v1::Validation& validation = job.latest_validation();
  return Join({absl::StrFormat("grad norm %.3g", step.grad_norm()),
               absl::StrFormat("lr %.2e", step.learning_rate()),
               absl::StrFormat("aux %.4f", step.aux_loss()),
               validation.has_loss() ? absl::StrFormat("valid %.4f", validation.loss()) : "",
               step.has_dropped_share() ? "dropped " + FormatShare(step.dropped_share()) : "",
               job.totals().skipped_steps() > 0
                   ? absl::StrCat("skipped ", job.totals().skipped_steps())
                   : "",
               step.has_loss_scale() ? "scale " + LossScaleText(step) : ""});
}

std::string ServiceFacts(const v1::Job& job, absl::Time now) {
  const v1::StepMetrics& step = job.latest_metrics();
  const std::optional<double> ratio = metrics::SlowestRankRatio(step);
  return Join(
      {job.totals().steps() > 0 ? "goodput " + FormatShare(metrics::Goodput(job.totals(), now))
                                : "",
       job.has_last_checkpoint() ? absl::StrCat("saved step ", job.last_checkpoint().step())
                                 : "not saved yet",
       Plural(job.restarts(), "restart"),
       ratio ? absl::StrFormat("slowest rank %d at %.2fx", step.slowest_rank().rank(), *ratio)
             : ""});
}

// What most needs attention, or empty.
std::string Alarm(const TopView& view) {
  const v1::Job& job = view.chosen;
  const v1::StepMetrics& step = job.latest_metrics();
  if (!view.trouble.ok()) return absl::StrCat("out of date: ", view.trouble.message());
  if (job.has_error()) return SummarizeError(job.error());
  if (job.state() == v1::JOB_STATE_RECOVERING)
    return "recovering: " + SummarizeError(job.last_failure());
  if (!job.pending_reason().empty()) return "waiting: " + job.pending_reason();
  if (const std::vector<std::string> warnings = AllWarnings(job); !warnings.empty())
    return warnings.front();
  if (!std::isfinite(step.lm_loss())) return "the loss is not finite";
  const absl::Duration idle = view.time - ToTime(job.totals().progress_time());
  if (IsTraining(job) && job.totals().has_progress_time() &&
      idle > std::max(absl::Seconds(30), absl::Seconds(10 * step.step_seconds()))) {
    return absl::StrCat("no step for ", FormatTimeSpan(idle));
  }
  return "";
}

Element DrawCharts(const TopView& view, Area area) {
  constexpr int kFewestPlotRows = 4;
  constexpr int kFewestColumns = 50;
  if (area.rows < kFewestPlotRows || area.columns < kFewestColumns) return ftxui::emptyElement();
  const int expert_rows = std::min(area.rows * 2 / 5, area.rows - kFewestPlotRows);
  const Element experts =
      expert_rows < 2 ? ftxui::emptyElement()
                      : DrawExpertLoad(view.chosen.latest_metrics(), {area.columns, expert_rows});
  experts->ComputeRequirement();
  const int rows = area.rows - experts->requirement().min_y;
  const int phase_columns = std::clamp(area.columns * 3 / 8, 24, 44);
  const Area curve = {area.columns - phase_columns - 2, rows};
  const auto wide = [](int columns) { return ftxui::size(ftxui::WIDTH, ftxui::EQUAL, columns); };
  return ftxui::vbox(
      {ftxui::hbox({DrawLossCurve(view.losses, curve) | wide(curve.columns), text("  "),
                    DrawPhases(view.recent, {phase_columns, rows}) | wide(phase_columns)}),
       experts});
}

}  // namespace

Element DrawPage(const TopView& view, Area area, bool keys) {
  Elements page = {DrawHeading(view, keys)};
  int rows = area.rows - 1;
  if (const std::string alarm = Alarm(view); !alarm.empty()) {
    page.push_back(text("! " + TerminalLine(alarm.substr(0, alarm.find('\n')))) | ftxui::bold |
                   ftxui::color(Color::Red));
    --rows;
  }
  if (view.chosen.id().empty() || view.jobs.empty()) {
    page.push_back(text("No jobs; `baton submit` adds one."));
    return ftxui::vbox(std::move(page));
  }
  const int listed = std::clamp<int>(area.rows / 5, 1, std::ssize(view.jobs));
  page.push_back(DrawJobs(view, listed, area.columns));
  page.push_back(ftxui::separator() | ftxui::dim);
  rows -= listed + 2;
  for (const std::string& facts :
       {TrainingFacts(view.chosen), ServiceFacts(view.chosen, view.time)}) {
    if (facts.empty()) continue;
    page.push_back(text(facts));
    --rows;
  }
  page.push_back(DrawCharts(view, {area.columns, rows}));
  return ftxui::vbox(std::move(page));
}

std::string PlainPage(const TopView& view, Area area) {
  ftxui::Screen screen(area.columns, area.rows);
  ftxui::Render(screen, DrawPage(view, area, /*keys=*/false));
  std::string page;
  for (int y = 0; y < area.rows; ++y) {
    std::string line;
    for (int x = 0; x < area.columns; ++x) {
      const std::string& character = screen.PixelAt(x, y).character;
      // The second is braille without dots.
      line += character.empty() || character == "\u2800" ? " " : character;
    }
    absl::StrAppend(&page, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  absl::StripTrailingAsciiWhitespace(&page);
  return page;
}

}  // namespace baton::cli
