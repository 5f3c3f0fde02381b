#ifndef BATON_CLI_TERMINAL_H_
#define BATON_CLI_TERMINAL_H_

#include <optional>

namespace baton::cli {

// Whether the descriptor leads to a terminal that takes escape sequences.
bool IsSmartTerminal(int descriptor);

// On standard output.
bool UseColour();
std::optional<int> TerminalColumns(int descriptor);

}  // namespace baton::cli

#endif  // BATON_CLI_TERMINAL_H_
