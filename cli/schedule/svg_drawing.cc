#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "cli/schedule/drawings.h"

namespace baton::cli {
namespace {

using schedules::Task;

// In pixels.
constexpr double kCharacter = 6.7;
constexpr double kMargin = 16;
constexpr double kRow = 26;
constexpr double kChartLeft = 76;
constexpr double kChartTop = 88;
constexpr double kTableWidth = 190;
constexpr double kLeastWidth = 720;

constexpr char kIdleColour[] = "#e8e8e8";

std::string Escape(std::string_view text) { return absl::StrReplaceAll(text, {{"&", "&amp;"}}); }

// A colour of xterm's 6 x 6 x 6 cube, so that both drawings have one palette.
std::string Rgb(int xterm) {
  const auto level = [](int step) { return step == 0 ? 0 : 55 + 40 * step; };
  const int cube = xterm - 16;
  return absl::StrFormat("#%02x%02x%02x", level(cube / 36), level(cube / 6 % 6), level(cube % 6));
}

std::string Text(double x, double y, std::string_view text, std::string_view attributes = "") {
  return absl::StrFormat("<text x=\"%.1f\" y=\"%.1f\"%s>%s</text>\n", x, y, attributes,
                         Escape(text));
}

// Viewers show `title` under the pointer.
std::string Box(double x, double y, double width, double height, std::string_view colour,
                std::string_view title) {
  return absl::StrFormat(
      "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\" stroke=\"white\">"
      "<title>%s</title></rect>\n",
      x, y, width, height, colour, Escape(title));
}

std::string Row(const ScheduleReport& report, int rank, double scale) {
  const schedules::RankTimeline& timeline = report.timeline.ranks[rank];
  const double top = kChartTop + rank * kRow;
  const double baseline = top + kRow / 2 + 4;
  std::string svg = Text(kMargin, baseline, absl::StrCat("rank ", rank));
  svg += Box(kChartLeft, top, report.timeline.makespan * scale, kRow, kIdleColour, "idle");
  for (size_t i = 0; i < timeline.tasks.size(); ++i) {
    const Task& task = report.orders[rank][i];
    const auto [start, end] = timeline.tasks[i];
    const double left = kChartLeft + start * scale;
    const double width = (end - start) * scale;
    svg += Box(left, top, width, kRow,
               Rgb(StyleOf(task.kind).colours[report.OnOddChunk(task) ? 1 : 0]),
               absl::StrCat(schedules::Notation(task), ": ", start, " to ", end));
    if (const std::string label = report.Label(task); label.size() * kCharacter <= width) {
      svg += Text(left + width / 2, baseline, label, R"( text-anchor="middle")");
    }
  }
  const double table = kChartLeft + report.timeline.makespan * scale + kMargin;
  return absl::StrCat(svg, Text(table, baseline, absl::StrCat(report.Idle(rank))),
                      Text(table + 60, baseline, absl::StrCat(timeline.peak_activations)));
}

std::string Headings(const ScheduleReport& report, double scale) {
  std::string svg = Text(kMargin, 26, report.Title(), R"( font-size="15" font-weight="bold")");
  svg += Text(kMargin, 46, absl::StrCat(report.Summary(), "; ", report.CostsText()));
  const double baseline = kChartTop - 8;
  svg += Text(kMargin, baseline, "time");
  const double step = 5 * report.Tick();
  for (int i = 0; i * step + report.Tick() < report.timeline.makespan; ++i) {
    svg += Text(kChartLeft + i * step * scale, baseline, absl::StrCat(i * step),
                R"( text-anchor="middle")");
  }
  const double table = kChartLeft + report.timeline.makespan * scale + kMargin;
  return absl::StrCat(svg, Text(table, baseline, "idle"),
                      Text(table + 60, baseline, "peak activations"));
}

std::string Legend(const ScheduleReport& report, double top) {
  std::string svg;
  double x = kChartLeft;
  const auto add = [&](std::string_view colour, std::string_view name) {
    absl::StrAppend(&svg, Box(x, top, 14, 14, colour, name), Text(x + 18, top + 11, name));
    x += 32 + name.size() * kCharacter;
  };
  for (const Task::Kind kind : report.Kinds()) {
    const TaskStyle& style = StyleOf(kind);
    add(Rgb(style.colours[0]), absl::StrCat(style.letter, " ", style.name));
  }
  add(kIdleColour, "idle");
  return svg;
}

}  // namespace

std::string DrawSvg(const ScheduleReport& report) {
  const int ranks = report.layout.pipeline();
  const double scale = (report.LabelWidth() + 1) * kCharacter / report.Tick();
  const double heading = (report.Summary().size() + report.CostsText().size() + 2) * kCharacter;
  const double width = std::max({kLeastWidth, heading + 2 * kMargin,
                                 kChartLeft + report.timeline.makespan * scale + kTableWidth});
  const double legend = kChartTop + ranks * kRow + kMargin;
  const double height = legend + 14 + kMargin;
  std::string svg = absl::StrFormat(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%1$.0f\" height=\"%2$.0f\" "
      "viewBox=\"0 0 %1$.0f %2$.0f\" font-family=\"monospace\" font-size=\"11\">\n"
      "<title>%3$s</title>\n<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
      width, height, Escape(report.Title()));
  svg += Headings(report, scale);
  for (int rank = 0; rank < ranks; ++rank) svg += Row(report, rank, scale);
  return absl::StrCat(svg, Legend(report, legend), "</svg>");
}

}  // namespace baton::cli
