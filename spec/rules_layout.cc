#include <algorithm>
#include <numeric>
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

// Finds the changes to a job, as it was given, that mend one violation and cause no other.
class Adviser {
 public:
  Adviser(const v1::JobSpec& given, const std::vector<Violation>& known, const Problems& problems)
      : given_(given), known_(known), problems_(problems) {}

  // Such as "set `parallelism.tensor: 2` and remove `parallelism.chunks`".
  std::string Advise(const Violation& violation) const {
    constexpr int kMostChanges = 6;
    v1::JobSpec job = given_;
    std::vector<std::string> steps;
    for (std::vector<Violation> open = {violation}; !open.empty() && steps.size() < kMostChanges;) {
      const Change change = *std::ranges::min_element(
          open[0].remedies, {}, [&](const Change& c) { return Left(job, c, violation).size(); });
      open = Left(job, change, violation);
      SetValue(job, change.key, change.value);
      steps.push_back(change.value.empty()
                          ? absl::StrCat("remove `", change.key, "`")
                          : absl::StrCat("set `", change.key, ": ", change.value, "`"));
    }
    return absl::StrJoin(steps, " and ");
  }

 private:
  // The violations after `change`, but for those that have an error of their own.
  std::vector<Violation> Left(v1::JobSpec job, const Change& change,
                              const Violation& mended) const {
    SetValue(job, change.key, change.value);
    std::vector<Violation> left = ApplyLayoutRules(job, problems_);
    std::erase_if(left, [&](const Violation& v) {
      return v.rule != mended.rule &&
             std::ranges::find(known_, v.rule, &Violation::rule) != known_.end();
    });
    return left;
  }

  const v1::JobSpec& given_;
  const std::vector<Violation>& known_;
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
  const Adviser adviser(given, violations, before);
  for (const Violation& violation : violations) {
    problems.Error(violation.key, absl::StrCat(violation.message, "; ", adviser.Advise(violation)));
  }
  if (problems.Sound(
          {"training.global_batch_size", "training.micro_batch_size", "parallelism.data"})) {
    NoteBatchDefaults(given.training(), job, problems);
  }
}

}  // namespace baton::spec
