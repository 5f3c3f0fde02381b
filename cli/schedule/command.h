#ifndef BATON_CLI_SCHEDULE_COMMAND_H_
#define BATON_CLI_SCHEDULE_COMMAND_H_

#include <optional>
#include <string>

#include "cli/output.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace baton::cli {

struct ScheduleOptions {
  // As in a job file's parallelism.schedule.
  std::string kind = "1f1b";
  int ranks = 0;
  int microbatches = 0;
  std::optional<int> chunks;
  bool dw_detach = false;

  // The times of one microbatch on one stage, and of one message.
  double forward = 1;
  double backward = 2;
  std::optional<double> weight_gradient;
  std::optional<double> pair;
  double transfer = 0;

  // text, orders or svg.
  std::string format = "text";
  std::optional<int> width;
  bool json = false;
};

inline constexpr char kScheduleDescription[] = "Draw a pipeline schedule, with its bubble";
inline constexpr char kScheduleExamples[] =
    "  baton schedule --kind dualpipev --ranks 4 --microbatches 10 --dw-detach\n"
    "  baton schedule --kind zero_bubble --ranks 4 --microbatches 8 --format svg > schedule.svg";

// Declares every argument but --json. `options` must outlive `command`.
void AddScheduleOptions(CLI::App& command, ScheduleOptions& options);

// `baton schedule`. It prints its own results and errors.
Exit Schedule(const ScheduleOptions& options);

}  // namespace baton::cli

#endif  // BATON_CLI_SCHEDULE_COMMAND_H_
