#ifndef BATON_CLI_DOCTOR_EXAMINATION_H_
#define BATON_CLI_DOCTOR_EXAMINATION_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "baton/v1/job.pb.h"
#include "cli/doctor/finding.h"

namespace baton::cli {

struct Examination {
  // Resolved.
  std::optional<v1::JobSpec> job;
  // Absolute; besides the job's checkpoint directory.
  std::vector<std::string> folders;
  // For one step of a check.
  absl::Duration timeout;
  bool verbose = false;
};

// Checks this machine, and passes on each finding as it is made. It prints nothing itself.
void Examine(const Examination& examination, const Report& report);

}  // namespace baton::cli

#endif  // BATON_CLI_DOCTOR_EXAMINATION_H_
