#include <algorithm>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "spec/fields.h"
#include "spec/layout_rules.h"
#include "spec/rules.h"

namespace baton::spec {
namespace {

// Finds the changes that mend each violation in turn and cause no other. Each piece of advice
// builds on those before it, so following them all gives a valid job.
class Adviser {
 public:
  Adviser(v1::JobSpec given, const std::vector<Violation>& known, const Problems& problems)
      : job_(std::move(given)), problems_(problems) {
    for (const Violation& violation : known) still_to_advise_.insert(violation.rule);
  }

  // Such as "set `parallelism.tensor: 2` and remove `parallelism.chunks`".
  std::string Advise(const Violation& violation) {
    constexpr int kMostChanges = 6;
    still_to_advise_.erase(violation.rule);
    std::vector<std::string> steps;
    for (std::vector<Violation> open = Left(job_); !open.empty() && steps.size() < kMostChanges;
         open = Left(job_)) {
      const Change change = *std::ranges::min_element(open[0].remedies, {}, [&](const Change& c) {
        v1::JobSpec changed = job_;
        SetValue(changed, c.key, c.value);
        return Left(std::move(changed)).size();
      });
      SetValue(job_, change.key, change.value);
      steps.push_back(change.value.empty()
                          ? absl::StrCat("remove `", change.key, "`")
                          : absl::StrCat("set `", change.key, ": ", change.value, "`"));
    }
    return steps.empty() ? "the changes for the other errors mend this too"
                         : absl::StrJoin(steps, " and ");
  }

 private:
  // The violations of `job`, but for those that will get advice of their own.
  std::vector<Violation> Left(v1::JobSpec job) const {
    std::vector<Violation> left = ApplyLayoutRules(job, problems_);
    std::erase_if(left, [&](const Violation& v) { return still_to_advise_.contains(v.rule); });
    return left;
  }

  v1::JobSpec job_;
  std::set<std::string_view> still_to_advise_;
  const Problems& problems_;
};

// The defaults suit 1, 2, 4 and 8 ranks alike. Elsewhere they must follow the layout, which then
// changes the result, so a note says so.
void NoteBatchDefaults(const v1::Training& given, const v1::JobSpec& job, Problems& problems) {
  const v1::Training& training = job.training();
  const int ranks = job.parallelism().data();
  const bool folded = job.parallelism().schedule() == v1::SCHEDULE_DUALPIPEV;
  const std::string_view enough = folded ? ", with enough microbatches for dualpipev" : "";
  if (!given.has_global_batch_size() && training.global_batch_size() != kDefaultGlobalBatch) {
    problems.Note("training.global_batch_size",
                  absl::StrCat("defaults to ", training.global_batch_size(),
                               ", a multiple of micro batch x data ranks", enough));
  }
  if (!given.has_micro_batch_size() &&
      training.micro_batch_size() != std::gcd(kDefaultMicroBatch, training.global_batch_size())) {
    problems.Note(
        "training.micro_batch_size",
        absl::StrCat("defaults to ", training.micro_batch_size(), ", to share the batch among ",
                     ranks, ranks == 1 ? " rank" : " ranks", enough));
  }
}

}  // namespace

void ResolveLayout(v1::JobSpec& job, Problems& problems) {
  const v1::JobSpec given = job;
  const Problems before = problems;
  const std::vector<Violation> violations = ApplyLayoutRules(job, before);
  Adviser adviser(given, violations, before);
  for (const Violation& violation : violations) {
    problems.Error(violation.key, absl::StrCat(violation.message, "; ", adviser.Advise(violation)));
  }
  if (problems.Sound(
          {"training.global_batch_size", "training.micro_batch_size", "parallelism.data"})) {
    NoteBatchDefaults(given.training(), job, problems);
  }
}

}  // namespace baton::spec
