#ifndef BATON_CLI_DATA_ARGUMENTS_H_
#define BATON_CLI_DATA_ARGUMENTS_H_

#include "cli/command_table.h"

namespace baton::cli {

// Adds `baton data` and its commands.
void AddDataCommands(CommandTable& table);

}  // namespace baton::cli

#endif  // BATON_CLI_DATA_ARGUMENTS_H_
