#ifndef BATON_CLI_DOCTOR_FINDING_H_
#define BATON_CLI_DOCTOR_FINDING_H_

#include <functional>
#include <string>
#include <vector>

#include "cli/json.h"

namespace baton::cli {

// In rising order of concern.
enum class Health { kOk, kSkipped, kWarning, kFailed };

struct Finding {
  // Such as "kernels".
  std::string check;
  // Such as "gpu 0"; empty if the check has only one.
  std::string subject;
  Health health;
  std::string detail;
  // Empty only if all is well.
  std::string remedy = {};
};

using Findings = std::vector<Finding>;
// Takes each finding as it is made.
using Report = std::function<void(const Finding&)>;

bool IsHealthy(const Findings& findings);

// A line, and another for the remedy.
std::string FormatFinding(const Finding& finding);
// Such as "Healthy: 7 ok, 1 skipped".
std::string FormatVerdict(const Findings& findings);
Json FindingsToJson(const std::string& host, const Findings& findings,
                    const Json::Members& more = {});

}  // namespace baton::cli

#endif  // BATON_CLI_DOCTOR_FINDING_H_
