#ifndef BATON_SPEC_JOB_FILE_H_
#define BATON_SPEC_JOB_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "spec/problems.h"

namespace baton::spec {

// Reads the job file `problems.file()`, makes its paths absolute and gives the checkpoint directory
// its default. It adds no other default and checks no rule: pass both results on to Resolve.
v1::JobSpec ReadJobFile(Problems& problems);

// A path from a command line, as a job file in the current folder would take it. A `~` is the
// shell's to expand, and so stays.
absl::StatusOr<std::string> AbsolutePath(std::string_view path);

}  // namespace baton::spec

#endif  // BATON_SPEC_JOB_FILE_H_
