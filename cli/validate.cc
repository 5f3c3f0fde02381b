#include "absl/strings/str_cat.h"
#include "cli/checked_job.h"
#include "cli/commands.h"

namespace baton::cli {
namespace {

std::string Verdict(const CheckedJob& job) {
  const std::string& file = job.problems.file();
  if (!job.findings) return absl::StrCat(file, " is valid; its files were not checked");
  std::string text = absl::StrCat(file, " is valid\n", Summary(job));
  if (job.findings->checkpoint_step) {
    absl::StrAppend(&text, "\nIt resumes after step ", *job.findings->checkpoint_step, " from ",
                    job.spec.checkpoint().directory());
  }
  return text;
}

}  // namespace

Exit Validate(const ValidateOptions& options) {
  const CheckedJob job = CheckJobFile(
      options.job_file, options.skip_file_checks ? FileChecks::kNone : FileChecks::kAll);
  if (options.json) {
    PrintResult(CheckToJson(job).text());
  } else if (job.valid()) {
    PrintResult(Verdict(job));
  }
  return job.valid() ? Exit::kSuccess : Exit::kInvalidInput;
}

}  // namespace baton::cli
