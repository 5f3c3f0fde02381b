#include "cli/checkpoint/arguments.h"

#include <memory>

#include "CLI/CLI.hpp"
#include "cli/checkpoint/commands.h"
#include "cli/validators.h"

namespace baton::cli {

CLI::App& AddCheckpointCommands(CommandTable& table) {
  CLI::App& group = table.AddGroup({"checkpoint", "List, verify, pin or save checkpoints",
                                    "  baton checkpoint list job.yaml\n"
                                    "  baton checkpoint save my-job"});
  const auto options = std::make_shared<CheckpointOptions>();
  const auto add = [&](const CommandTable::Help& help, const char* step_help,
                       Exit (*run)(const CheckpointOptions&, bool json)) -> CLI::App& {
    CLI::App& command =
        table.AddTo(group, help, [options, run](bool json) { return run(*options, json); });
    command
        .add_option("PATH", options->path, "A checkpoint directory, a step folder or a job file")
        ->required()
        ->type_name("");
    command.add_option("--step", options->step, step_help)->check(StepNumber());
    return command;
  };

  add({"list", "List checkpoints, oldest first",
       "  baton checkpoint list job.yaml\n"
       "  baton checkpoint list out --json | jq '.checkpoints[].step'"},
      "Only this step", ListCheckpoints);
  add({"verify", "Read every byte of checkpoints, and name each damaged file",
       "  baton checkpoint verify out\n"
       "  baton checkpoint verify job.yaml --step 500"},
      "Only this step; by default, all", VerifyCheckpoints);
  add({"pin", "Keep a checkpoint from being pruned",
       "  baton checkpoint pin out --step 500\n"
       "  baton checkpoint pin out --step 500 --remove"},
      "By default, the latest", PinCheckpoint)
      .add_flag("--remove", options->remove, "Let it be pruned again");
  return group;
}

}  // namespace baton::cli
