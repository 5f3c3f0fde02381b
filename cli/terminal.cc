#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace baton::cli {
namespace {

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

bool IsSmartTerminal(int descriptor) {
  return isatty(descriptor) == 1 && Variable("TERM") != "dumb";
}

bool UseColour() { return IsSmartTerminal(STDOUT_FILENO) && Variable("NO_COLOR").empty(); }

std::optional<int> TerminalColumns(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

}  // namespace baton::cli
