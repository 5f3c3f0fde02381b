#ifndef BATON_CLI_CHECKED_JOB_H_
#define BATON_CLI_CHECKED_JOB_H_

#include <optional>
#include <string>

#include "baton/v1/job.pb.h"
#include "cli/json.h"
#include "preflight/files.h"
#include "spec/problems.h"

namespace baton::cli {

// A job file after every check that needs no cluster.
struct CheckedJob {
  spec::Problems problems;
  // Resolved, unless the file checks were skipped: then a controller must resolve it.
  v1::JobSpec spec;
  // Absent if the file checks were skipped.
  std::optional<preflight::Findings> findings;

  bool valid() const { return problems.error_count() == 0; }
};

enum class FileChecks {
  kNone,
  // Leaves out the checkpoint directory, and the weights to start from.
  kData,
  // As kData while a live job owns the checkpoint directory.
  kAllUnlessInUse,
  kAll,
};

// These print each problem on standard error. `problems` are those found while reading `settings`.
CheckedJob CheckJobFile(const std::string& path, FileChecks checks);
CheckedJob CheckJob(v1::JobSpec settings, spec::Problems problems, FileChecks checks);
void PrintProblems(const spec::Problems& problems);

// What `validate --json` prints.
Json CheckToJson(const CheckedJob& job);

std::string DescribeModel(const v1::Model& model);

// A line on the model and one on the data of a valid job whose files were checked.
std::string Summary(const CheckedJob& job);

}  // namespace baton::cli

#endif  // BATON_CLI_CHECKED_JOB_H_
