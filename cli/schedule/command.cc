#include "cli/schedule/command.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "cli/schedule/drawings.h"
#include "cli/schedule/report.h"
#include "cli/terminal.h"
#include "schedules/mesh.h"
#include "schedules/requirements.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::StatusOr<v1::Schedule> ParseKind(const std::string& kind) {
  std::vector<std::string> names;
  for (int number = v1::SCHEDULE_1F1B; number <= v1::Schedule_MAX; ++number) {
    const auto schedule = static_cast<v1::Schedule>(number);
    if (names.emplace_back(spec::EnumName(schedule)) == absl::AsciiStrToLower(kind))
      return schedule;
  }
  const std::string nearest = spec::NearestName(kind, names);
  return Invalid("--kind is one of ", absl::StrJoin(names, ", "), ", not `", kind, "`",
                 nearest.empty() ? "" : absl::StrCat("; did you mean `", nearest, "`?"));
}

absl::Status CheckOptionsApply(const ScheduleOptions& options, v1::Schedule schedule) {
  const bool dualpipev = schedule == v1::SCHEDULE_DUALPIPEV;
  if (options.chunks && schedule != v1::SCHEDULE_INTERLEAVED) {
    return Invalid("--chunks is only for --kind interleaved");
  }
  if (options.dw_detach && !dualpipev) return Invalid("--dw-detach is only for --kind dualpipev");
  if (options.pair && !dualpipev) return Invalid("--pair is only for --kind dualpipev");
  if (options.weight_gradient && !dualpipev && schedule != v1::SCHEDULE_ZERO_BUBBLE) {
    return Invalid("--weight-gradient is only for --kind zero_bubble or dualpipev");
  }
  if (options.json && options.format == "svg")
    return Invalid("give --json or --format svg, not both");
  if (options.width && (options.json || options.format != "text")) {
    return Invalid("--width is only for the text drawing");
  }
  return absl::OkStatus();
}

absl::Status CheckSize(const v1::Parallelism& layout, int microbatches) {
  // A drawing's area grows with this product.
  constexpr double kLargest = 1e6;
  const double ranks = std::max(layout.pipeline(), 0);
  const double size =
      ranks * std::max(schedules::ChunksPerRank(layout), 0) * (ranks + std::max(microbatches, 0));
  if (size > kLargest) {
    return Invalid(absl::StrFormat(
        "too large to draw: stages x (microbatches + ranks) is %.0f, and may be at most %.0f", size,
        kLargest));
  }
  const auto broken =
      schedules::CheckSchedule(layout.schedule(), layout.pipeline(), layout.chunks(), microbatches);
  if (!broken) return absl::OkStatus();
  using enum schedules::BrokenRule::Setting;
  const char* flag = broken->setting == kRanks    ? "--ranks"
                     : broken->setting == kChunks ? "--chunks"
                                                  : "--microbatches";
  return Invalid(broken->rule, "; the nearest that works is ", flag, " ", broken->nearest);
}

absl::StatusOr<schedules::StageCosts> ReadCosts(const ScheduleOptions& options) {
  const auto check = [](const char* flag, std::optional<double> time, double least) {
    constexpr double kLongest = 1e9;
    if (!time || (*time >= least && *time <= kLongest)) return absl::OkStatus();
    return Invalid(flag, " must be from ", least, " to ", kLongest, ", not ", *time);
  };
  constexpr double kShortest = 1e-9;
  RETURN_IF_ERROR(check("--forward", options.forward, kShortest));
  RETURN_IF_ERROR(check("--backward", options.backward, kShortest));
  RETURN_IF_ERROR(check("--weight-gradient", options.weight_gradient, 0));
  RETURN_IF_ERROR(check("--pair", options.pair, kShortest));
  RETURN_IF_ERROR(check("--transfer", options.transfer, 0));
  if (options.weight_gradient > options.backward) {
    return Invalid("--weight-gradient is a part of --backward, so it may be at most ",
                   options.backward, ", not ", *options.weight_gradient);
  }
  return schedules::StageCosts{
      .forward = options.forward,
      .backward = options.backward,
      .weight_gradient = options.weight_gradient.value_or(options.backward / 2),
      .pair = options.pair.value_or(options.forward + options.backward)};
}

absl::StatusOr<ScheduleReport> MakeReport(const ScheduleOptions& options) {
  ASSIGN_OR_RETURN(const v1::Schedule schedule, ParseKind(options.kind));
  RETURN_IF_ERROR(CheckOptionsApply(options, schedule));
  ScheduleReport report;
  report.layout.set_schedule(schedule);
  report.layout.set_pipeline(options.ranks);
  report.layout.set_chunks(options.chunks.value_or(2));
  report.layout.set_dw_detach(options.dw_detach);
  report.microbatches = options.microbatches;
  RETURN_IF_ERROR(CheckSize(report.layout, options.microbatches));
  ASSIGN_OR_RETURN(const schedules::StageCosts stage, ReadCosts(options));
  report.costs = {std::vector(schedules::Mesh(report.layout).stages(), stage), options.transfer};
  report.orders = schedules::TrainingOrders(report.layout, options.microbatches);
  ASSIGN_OR_RETURN(report.timeline, schedules::Simulate(report.orders, report.costs));
  return report;
}

int TerminalWidth() {
  constexpr int kWithoutTerminal = 100;
  return std::max(TerminalColumns(STDOUT_FILENO).value_or(kWithoutTerminal), kNarrowestDrawing);
}

}  // namespace

Exit Schedule(const ScheduleOptions& options) {
  const absl::StatusOr<ScheduleReport> report = MakeReport(options);
  if (!report.ok()) return Fail(report.status());
  if (options.json) {
    PrintResult(ToJson(*report).text());
  } else if (options.format == "orders") {
    PrintResult(FormatOrders(*report));
  } else if (options.format == "svg") {
    PrintResult(DrawSvg(*report));
  } else {
    // PrintResult would blank out the colours' escape codes. The drawing quotes no input.
    puts(DrawText(*report, options.width.value_or(TerminalWidth()), UseColour()).c_str());
  }
  return Exit::kSuccess;
}

}  // namespace baton::cli
