#ifndef BATON_CLI_DOCTOR_CLUSTER_CHECKS_H_
#define BATON_CLI_DOCTOR_CLUSTER_CHECKS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cli/client.h"
#include "cli/doctor/finding.h"
#include "cli/doctor/network_findings.h"

namespace baton::cli {

// Checks the workers with those `names`, or all, on one free slot each: their kernels, and then the
// network between them. It passes on each finding as it is made. The result is empty if the network
// could not be measured.
absl::StatusOr<Network> ExamineWorkers(Client& client, const std::vector<std::string>& names,
                                       absl::Duration timeout, const Report& report);

}  // namespace baton::cli

#endif  // BATON_CLI_DOCTOR_CLUSTER_CHECKS_H_
