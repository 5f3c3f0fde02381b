#ifndef BATON_CLI_SCHEDULE_REPORT_H_
#define BATON_CLI_SCHEDULE_REPORT_H_

#include <string>
#include <string_view>
#include <vector>

#include "baton/v1/job.pb.h"
#include "cli/json.h"
#include "schedules/orders.h"
#include "schedules/simulator.h"

namespace baton::cli {

// A schedule and its simulated run. Every stage has the same costs.
struct ScheduleReport {
  v1::Parallelism layout;
  int microbatches = 0;
  schedules::Costs costs;
  std::vector<schedules::Order> orders;
  schedules::Timeline timeline;

  // Such as "dualpipev with dW detach: 4 ranks, 8 stages, 10 microbatches".
  std::string Title() const;
  // Such as "makespan 66, bubble 6 (9.1%), peak activations 9".
  std::string Summary() const;
  // Such as "costs: F 1, B 2, transfer 0".
  std::string CostsText() const;

  double PeakActivations() const;
  double Idle(int rank) const { return timeline.makespan - timeline.ranks[rank].busy; }
  // The kinds of task that occur.
  std::vector<schedules::Task::Kind> Kinds() const;
  // Its notation, without the stage where that is the rank.
  std::string Label(const schedules::Task& task) const;
  // Whether the task is on its rank's second, fourth, ... stage. Drawings shade those.
  bool OnOddChunk(const schedules::Task& task) const;
  // The time that a drawing must give room for a label: the shortest task, unless that would
  // stretch the drawing without bound.
  double Tick() const;
  // The characters of the longest label that is not a pair's.
  int LabelWidth() const;
};

// How the drawings show a kind of task.
struct TaskStyle {
  std::string_view letter;
  std::string_view name;
  // In xterm's 256-colour cube, for even and for odd chunks. Both take black text.
  int colours[2];
};

const TaskStyle& StyleOf(schedules::Task::Kind kind);

// The `rank N: ...` lines.
std::string FormatOrders(const ScheduleReport& report);

Json ToJson(const ScheduleReport& report);

}  // namespace baton::cli

#endif  // BATON_CLI_SCHEDULE_REPORT_H_
