#ifndef BATON_CLI_VERIFY_REPORT_H_
#define BATON_CLI_VERIFY_REPORT_H_

#include <string>

#include "baton/v1/job.pb.h"
#include "cli/gradient_comparison.h"
#include "cli/json.h"

namespace baton::cli {

// What `verify` prints: two tables and a verdict.
std::string DescribeComparison(const Comparison& comparison);

// What `verify --json` prints. Scripts depend on it: add keys, but never change or remove one.
Json ComparisonToJson(const Comparison& comparison, const v1::JobSpec& job, bool shrunk);

}  // namespace baton::cli

#endif  // BATON_CLI_VERIFY_REPORT_H_
