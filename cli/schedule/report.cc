#include "cli/schedule/report.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/output.h"
#include "schedules/mesh.h"
#include "spec/names.h"

namespace baton::cli {

using schedules::Task;

std::string ScheduleReport::Title() const {
  return absl::StrCat(
      spec::EnumName(layout.schedule()), layout.dw_detach() ? " with dW detach" : "", ": ",
      Plural(layout.pipeline(), "rank"), ", ", Plural(std::ssize(costs.stages), "stage"), ", ",
      microbatches, microbatches == 1 ? " microbatch" : " microbatches");
}

std::string ScheduleReport::Summary() const {
  return absl::StrFormat("makespan %g, bubble %g (%.1f%%), peak activations %g", timeline.makespan,
                         timeline.bubble, 100 * timeline.bubble_fraction(), PeakActivations());
}

std::string ScheduleReport::CostsText() const {
  const schedules::StageCosts& stage = costs.stages.front();
  std::string text = absl::StrCat("costs: F ", stage.forward, ", B ", stage.backward);
  for (const Task::Kind kind : Kinds()) {
    if (kind == Task::Kind::kWeightGradient) absl::StrAppend(&text, ", W ", stage.weight_gradient);
    if (kind == Task::Kind::kPair) absl::StrAppend(&text, ", F&B ", *stage.pair);
  }
  return absl::StrCat(text, ", transfer ", costs.transfer);
}

double ScheduleReport::PeakActivations() const {
  return std::ranges::max_element(timeline.ranks, {}, &schedules::RankTimeline::peak_activations)
      ->peak_activations;
}

std::vector<Task::Kind> ScheduleReport::Kinds() const {
  std::set<Task::Kind> kinds;
  for (const schedules::Order& order : orders) {
    for (const Task& task : order) kinds.insert(task.kind);
  }
  return {kinds.begin(), kinds.end()};
}

std::string ScheduleReport::Label(const Task& task) const {
  std::string notation = schedules::Notation(task);
  if (schedules::ChunksPerRank(layout) > 1) return notation;
  return notation.substr(notation.find_first_not_of("0123456789"));
}

bool ScheduleReport::OnOddChunk(const Task& task) const {
  return (task.has_forward() ? task.forward : task.backward).stage / layout.pipeline() % 2 == 1;
}

double ScheduleReport::Tick() const {
  double shortest = timeline.makespan;
  for (const schedules::Interval& task : timeline.ranks.front().tasks) {
    shortest = std::min(shortest, task.end - task.start);
  }
  // The default costs need at most 3 ticks for each forward on the longest path.
  const double forwards = schedules::ChunksPerRank(layout) * (microbatches + layout.pipeline());
  return std::max(shortest, timeline.makespan / (8 * forwards));
}

int ScheduleReport::LabelWidth() const {
  const schedules::Work last = {static_cast<int>(costs.stages.size()) - 1, microbatches - 1};
  return static_cast<int>(Label({.kind = Task::Kind::kForward, .forward = last}).size());
}

const TaskStyle& StyleOf(Task::Kind kind) {
  // In the order of Task::Kind.
  static constexpr TaskStyle kStyles[] = {{"F", "forward", {153, 75}},
                                          {"B", "backward", {157, 77}},
                                          {"I", "input gradient", {229, 220}},
                                          {"W", "weight gradient", {217, 209}},
                                          {"F&B", "pair", {183, 141}}};
  return kStyles[static_cast<int>(kind)];
}

std::string FormatOrders(const ScheduleReport& report) {
  std::vector<std::string> lines;
  lines.reserve(report.orders.size());
  for (const schedules::Order& order : report.orders) {
    lines.push_back(absl::StrCat("rank ", lines.size(), ": ", schedules::Notation(order)));
  }
  return absl::StrJoin(lines, "\n");
}

Json ToJson(const ScheduleReport& report) {
  std::vector<Json> ranks;
  for (int rank = 0; rank < std::ssize(report.orders); ++rank) {
    const schedules::RankTimeline& timeline = report.timeline.ranks[rank];
    std::vector<Json> tasks;
    tasks.reserve(timeline.tasks.size());
    for (size_t i = 0; i < timeline.tasks.size(); ++i) {
      tasks.push_back(Json::Object({{"name", schedules::Notation(report.orders[rank][i])},
                                    {"start", timeline.tasks[i].start},
                                    {"end", timeline.tasks[i].end}}));
    }
    ranks.push_back(Json::Object({{"rank", rank},
                                  {"busy", timeline.busy},
                                  {"idle", report.Idle(rank)},
                                  {"peak_activations", timeline.peak_activations},
                                  {"tasks", Json::Array(tasks)}}));
  }
  const schedules::StageCosts& stage = report.costs.stages.front();
  return Json::Object({{"kind", spec::EnumName(report.layout.schedule())},
                       {"ranks", report.layout.pipeline()},
                       {"chunks", schedules::ChunksPerRank(report.layout)},
                       {"microbatches", report.microbatches},
                       {"dw_detach", report.layout.dw_detach()},
                       {"costs", Json::Object({{"forward", stage.forward},
                                               {"backward", stage.backward},
                                               {"weight_gradient", stage.weight_gradient},
                                               {"pair", *stage.pair},
                                               {"transfer", report.costs.transfer}})},
                       {"makespan", report.timeline.makespan},
                       {"bubble", report.timeline.bubble},
                       {"bubble_fraction", report.timeline.bubble_fraction()},
                       {"peak_activations", report.PeakActivations()},
                       {"timeline", Json::Array(ranks)}});
}

}  // namespace baton::cli
