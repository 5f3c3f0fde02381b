#include "cli/doctor/command.h"

#include <filesystem>
#include <functional>
#include <memory>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/machine.h"
#include "base/status_macros.h"
#include "cli/checked_job.h"
#include "cli/doctor/cluster_checks.h"
#include "cli/doctor/examination.h"
#include "spec/job_file.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

// Its data is not opened: that is for `baton validate`.
absl::StatusOr<v1::JobSpec> ReadJob(const std::string& path) {
  spec::Problems problems(path);
  v1::JobSpec job = spec::Resolve(spec::ReadJobFile(problems), problems);
  if (problems.error_count() == 0) return job;
  PrintProblems(problems);
  return absl::InvalidArgumentError("nothing was checked; mend the job, or leave it out");
}

absl::StatusOr<Examination> PlanExamination(const DoctorOptions& options) {
  Examination examination{{}, {}, absl::Seconds(options.timeout_seconds), options.verbose};
  for (const std::string& path :
       options.paths.empty() ? std::vector<std::string>{"."} : options.paths) {
    std::error_code error;
    const std::filesystem::path found = std::filesystem::canonical(path, error);
    if (error) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, " is neither a job file nor a folder: ", error.message()));
    }
    if (std::filesystem::is_directory(found, error)) {
      examination.folders.push_back(found);
    } else if (examination.job) {
      return absl::InvalidArgumentError(absl::StrCat(path, " is a second job file; give only one"));
    } else {
      ASSIGN_OR_RETURN(examination.job, ReadJob(path));
    }
  }
  return examination;
}

// Both return what they add to the JSON result.
absl::StatusOr<Json::Members> CheckThisMachine(const DoctorOptions& options, const Report& report) {
  ASSIGN_OR_RETURN(const Examination examination, PlanExamination(options));
  Examine(examination, report);
  return Json::Members();
}

absl::StatusOr<Json::Members> CheckWorkers(const DoctorOptions& options, const Report& report) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client,
                   Client::Connect(options.controller, options.credentials));
  ASSIGN_OR_RETURN(
      const Network network,
      ExamineWorkers(*client, options.paths, absl::Seconds(options.timeout_seconds), report));
  return Json::Members{{"network", network.empty() ? Json() : NetworkToJson(network)}};
}

}  // namespace

Exit Doctor(const DoctorOptions& options) {
  Findings findings;
  const Report report = [&](const Finding& finding) {
    findings.push_back(finding);
    if (!options.json) PrintResult(FormatFinding(finding));
  };
  const absl::StatusOr<Json::Members> more =
      options.workers ? CheckWorkers(options, report) : CheckThisMachine(options, report);
  if (!more.ok()) return Fail(more.status());
  PrintResult(options.json ? FindingsToJson(HostName(), findings, *more).text()
                           : FormatVerdict(findings));
  return IsHealthy(findings) ? Exit::kSuccess : Exit::kFailed;
}

}  // namespace baton::cli
