#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/output.h"
#include "cli/schedule/drawings.h"

namespace baton::cli {
namespace {

using schedules::Interval;
using schedules::Task;

// Breaks the text after commas, or after any word of a part that is too long for a line.
std::string Wrap(std::string_view text, int width) {
  std::string wrapped;
  int used = 0;
  const auto append = [&](std::string_view part) {
    if (used > 0 && used + 1 + std::ssize(part) > width) used = 0;
    absl::StrAppend(&wrapped, wrapped.empty() ? "" : used == 0 ? "\n" : " ", part);
    used += (used > 0 ? 1 : 0) + static_cast<int>(part.size());
  };
  while (!text.empty()) {
    const size_t comma = text.find(", ");
    const std::string_view part = text.substr(0, comma == text.npos ? comma : comma + 1);
    text.remove_prefix(std::min(text.size(), part.size() + 1));
    if (std::ssize(part) <= width) {
      append(part);
    } else {
      for (const std::string_view word : absl::StrSplit(part, ' ')) append(word);
    }
  }
  return wrapped;
}

class Chart {
 public:
  Chart(const ScheduleReport& report, bool colour)
      : report_(report),
        colour_(colour),
        tick_(report.Tick()),
        cell_(report.LabelWidth() + 1),
        margin_(static_cast<int>(absl::StrCat("rank ", report.orders.size() - 1, " ").size())) {}

  // Each band is a time axis and a row a rank.
  std::vector<std::string> Bands(int width) const {
    const int columns = Column(report_.timeline.makespan);
    const int band = std::max(1, (width - margin_ - 1) / cell_) * cell_;
    std::vector<std::string> bands;
    for (int left = 0; left < columns; left += band) {
      const int right = std::min(left + band, columns);
      std::string& text = bands.emplace_back(Axis(left, right));
      for (int rank = 0; rank < std::ssize(report_.orders); ++rank) {
        absl::StrAppendFormat(&text, "\n%-*s%s%s", margin_, absl::StrCat("rank ", rank),
                              Row(rank, left, right), right == columns ? "|" : ">");
      }
    }
    return bands;
  }

 private:
  int Column(double time) const { return static_cast<int>(std::lround(time / tick_ * cell_)); }

  std::string Axis(int left, int right) const {
    constexpr int kTicksApart = 5;
    std::string axis = "time";
    for (int column = left; column < right; column += cell_) {
      const int ticks = column / cell_;
      const std::string time = absl::StrCat(ticks * tick_);
      const int at = margin_ + column - left;
      const bool fits = at > std::ssize(axis) && column + std::ssize(time) <= right + 1;
      if (!fits || (column != left && ticks % kTicksApart != 0)) continue;
      axis.resize(at, ' ');
      axis += time;
    }
    return axis;
  }

  // The part of a task that lies in one band, with as much of its name as there is room for.
  std::string Box(const Task& task, int columns, bool starts_here) const {
    const TaskStyle& style = StyleOf(task.kind);
    std::string box = starts_here ? "|" : "";
    const std::string label = report_.Label(task);
    const int room = columns - static_cast<int>(box.size());
    if (std::ssize(label) <= room) {
      box += label;
    } else if (std::ssize(style.letter) <= room) {
      box += style.letter;
    }
    box.resize(columns, ' ');
    if (!colour_) return box;
    return absl::StrFormat("\x1b[38;5;16;48;5;%dm%s\x1b[0m",
                           style.colours[report_.OnOddChunk(task) ? 1 : 0], box);
  }

  std::string Row(int rank, int left, int right) const {
    const std::vector<Interval>& times = report_.timeline.ranks[rank].tasks;
    std::string row;
    int column = left;
    const auto idle_until = [&](int end) {
      if (end <= column) return;
      row += column == left || end == column + 1 ? '.' : '|';
      row.append(end - column - 1, '.');
    };
    auto time = std::ranges::upper_bound(times, left, {},
                                         [&](const Interval& task) { return Column(task.end); });
    for (; time != times.end() && Column(time->start) < right; ++time) {
      const int start = std::max(left, Column(time->start));
      const int end = std::min(right, Column(time->end));
      if (start == end) continue;
      idle_until(start);
      row += Box(report_.orders[rank][time - times.begin()], end - start,
                 /*starts_here=*/start == Column(time->start));
      column = end;
    }
    idle_until(right);
    return row;
  }

  const ScheduleReport& report_;
  const bool colour_;
  const double tick_;
  // The columns of one tick.
  const int cell_;
  const int margin_;
};

std::string Legend(const ScheduleReport& report) {
  std::string legend;
  for (const Task::Kind kind : report.Kinds()) {
    absl::StrAppend(&legend, StyleOf(kind).letter, " ", StyleOf(kind).name, ", ");
  }
  const Task example = {.kind = Task::Kind::kForward, .forward = {1, 0}};
  const std::string label = report.Label(example);
  return absl::StrCat(legend, "... idle, ", label, " = ",
                      absl::ascii_isdigit(label[0]) ? "stage 1 " : "", "forward of microbatch 0");
}

std::string RankTable(const ScheduleReport& report) {
  Rows rows = {{"rank", "idle", "peak activations"}};
  for (int rank = 0; rank < std::ssize(report.orders); ++rank) {
    rows.push_back({absl::StrCat(rank), absl::StrCat(report.Idle(rank)),
                    absl::StrCat(report.timeline.ranks[rank].peak_activations)});
  }
  return FormatTable(rows);
}

}  // namespace

std::string DrawText(const ScheduleReport& report, int width, bool colour) {
  return absl::StrCat(Wrap(report.Title(), width), "\n", Wrap(report.CostsText(), width), "\n\n",
                      absl::StrJoin(Chart(report, colour).Bands(width), "\n\n"), "\n\n",
                      Wrap(Legend(report), width), "\n\n", RankTable(report), "\n\n",
                      Wrap(report.Summary(), width));
}

}  // namespace baton::cli
