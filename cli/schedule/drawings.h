#ifndef BATON_CLI_SCHEDULE_DRAWINGS_H_
#define BATON_CLI_SCHEDULE_DRAWINGS_H_

#include <string>

#include "cli/schedule/report.h"

namespace baton::cli {

inline constexpr int kNarrowestDrawing = 40;

// A row for each rank, in as many bands as it takes to keep every line within `width` columns.
// Neither drawing ends with a newline.
std::string DrawText(const ScheduleReport& report, int width, bool colour);

std::string DrawSvg(const ScheduleReport& report);

}  // namespace baton::cli

#endif  // BATON_CLI_SCHEDULE_DRAWINGS_H_
