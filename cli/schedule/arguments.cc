#include "CLI/CLI.hpp"
#include "cli/schedule/command.h"
#include "cli/schedule/drawings.h"
#include "cli/validators.h"

namespace baton::cli {

void AddScheduleOptions(CLI::App& command, ScheduleOptions& options) {
  command.add_option("--kind", options.kind, "1f1b, interleaved, zero_bubble or dualpipev")
      ->type_name("KIND")
      ->capture_default_str();
  command.add_option("--ranks", options.ranks, "Pipeline ranks")->required();
  command.add_option("--microbatches", options.microbatches, "Microbatches a step and pipeline")
      ->required();
  command.add_option("--chunks", options.chunks, "For interleaved: stages a rank; by default 2");
  command.add_flag("--dw-detach", options.dw_detach,
                   "For dualpipev: put off the last weight gradients");
  command.add_option("--format", options.format, "orders lists each rank's tasks")
      ->check(CLI::IsMember({"text", "orders", "svg"}))
      ->capture_default_str();
  command.add_option("--width", options.width, "Columns of text; by default, the terminal's")
      ->check(Between(kNarrowestDrawing, 1 << 20));

  const auto add_time = [&](const char* name, auto& value, const char* description) {
    return command.add_option(name, value, description)->type_name("TIME")->group("COSTS");
  };
  add_time("--forward", options.forward, "F: one microbatch on one stage")->capture_default_str();
  add_time("--backward", options.backward, "B: both gradients")->capture_default_str();
  add_time("--weight-gradient", options.weight_gradient, "W: its part of B; by default, half");
  add_time("--pair", options.pair, "F&B: a forward and a backward together; by default, F + B");
  add_time("--transfer", options.transfer, "A message between ranks")->capture_default_str();
}

}  // namespace baton::cli
