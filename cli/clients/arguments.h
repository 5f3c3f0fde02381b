#ifndef BATON_CLI_CLIENTS_ARGUMENTS_H_
#define BATON_CLI_CLIENTS_ARGUMENTS_H_

#include "cli/command_table.h"

// These declare the commands that talk to a controller.
namespace baton::cli {

void AddQueueCommands(CommandTable& table);
void AddHistoryCommands(CommandTable& table);
void AddSteeringCommands(CommandTable& table);
void AddWorkerCommands(CommandTable& table);
void AddCheckpointSave(CommandTable& table, CLI::App& checkpoint);

}  // namespace baton::cli

#endif  // BATON_CLI_CLIENTS_ARGUMENTS_H_
