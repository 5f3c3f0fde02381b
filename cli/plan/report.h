#ifndef BATON_CLI_PLAN_REPORT_H_
#define BATON_CLI_PLAN_REPORT_H_

#include <optional>
#include <string>

#include "cli/json.h"
#include "planner/machine.h"
#include "planner/search.h"

namespace baton::cli {

struct PlanReport {
  planner::Machine machine;
  planner::Plan plan;
  // Absent for `parallelism: auto`.
  std::optional<planner::Estimate> own;
};

std::string PlanToText(const PlanReport& report);
Json PlanToJson(const PlanReport& report);

}  // namespace baton::cli

#endif  // BATON_CLI_PLAN_REPORT_H_
