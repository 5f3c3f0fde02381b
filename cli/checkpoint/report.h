#ifndef BATON_CLI_CHECKPOINT_REPORT_H_
#define BATON_CLI_CHECKPOINT_REPORT_H_

#include <string>
#include <vector>

#include "cli/checkpoint/inspection.h"
#include "cli/checkpoint/selection.h"
#include "cli/json.h"

namespace baton::cli {

std::string CheckpointTable(const std::vector<Inspection>& inspections);
// A line on the checkpoint, and one on each file that is not whole.
std::string DescribeVerdict(const Inspection& inspection);

Json InspectionToJson(const Inspection& inspection);
Json::Members SelectionToJson(const Selection& selection,
                              const std::vector<Inspection>& inspections);

}  // namespace baton::cli

#endif  // BATON_CLI_CHECKPOINT_REPORT_H_
