#ifndef BATON_CLI_CLIENTS_JOB_CHANGES_H_
#define BATON_CLI_CLIENTS_JOB_CHANGES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"

namespace baton::cli {

// The options of `resume`, as they were typed.
struct JobChanges {
  std::optional<int64_t> steps;
  std::optional<double> learning_rate;
  // "auto", or keys of `parallelism`: "data=2,expert=2". "min_data=" restores a default.
  std::string layout;
  // A weight for each present source, "3,1", or the new sources, "a.txt=3,b.txt=1".
  std::string blend;

  bool empty() const { return !steps && !learning_rate && layout.empty() && blend.empty(); }
};

// Unsets each key of a resolved job that holds just what other keys would give it, so that it
// follows them when they change. The batch sizes stay, because they decide the result.
v1::JobSpec WithoutDerivedDefaults(v1::JobSpec resolved);

// Fails with InvalidArgument on what it cannot read. The job's own rules are left to spec::Resolve.
absl::Status ApplyChanges(const JobChanges& changes, v1::JobSpec& job);

struct StepRange {
  int64_t first;
  int64_t last;
};
// "120-135", or "120" alone.
absl::StatusOr<StepRange> ParseStepRange(std::string_view text);

}  // namespace baton::cli

#endif  // BATON_CLI_CLIENTS_JOB_CHANGES_H_
