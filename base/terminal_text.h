#ifndef BATON_BASE_TERMINAL_TEXT_H_
#define BATON_BASE_TERMINAL_TEXT_H_

#include <string>
#include <string_view>

namespace baton {

// Makes foreign text safe to print, and valid UTF-8. Control characters other than newlines and
// tabs, characters that reorder text, and bytes that are not UTF-8 become escapes such as \x1b and
// \u202e. Applying it twice changes nothing more.
std::string TerminalText(std::string_view bytes);

// Also escapes newlines and tabs, for a table's cell or a line of a log.
std::string TerminalLine(std::string_view bytes);

}  // namespace baton

#endif  // BATON_BASE_TERMINAL_TEXT_H_
