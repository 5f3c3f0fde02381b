#ifndef BATON_CLI_CHECKPOINT_ARGUMENTS_H_
#define BATON_CLI_CHECKPOINT_ARGUMENTS_H_

#include "cli/command_table.h"

namespace baton::cli {

// Adds `baton checkpoint` with `list`, `verify` and `pin`, and returns the group.
CLI::App& AddCheckpointCommands(CommandTable& table);

}  // namespace baton::cli

#endif  // BATON_CLI_CHECKPOINT_ARGUMENTS_H_
