#include "cli/checked_job.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "checkpoint/claim.h"
#include "cli/data_report.h"
#include "cli/output.h"
#include "parameters/declaration.h"
#include "schedules/mesh.h"
#include "spec/job_file.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

bool IsInUse(const std::string& directory) {
  const auto owner = checkpoint::FindOwner(directory);
  return owner.ok() && owner->has_value();
}

// Such as "12 layers (3 dense), top-2 of 8 experts and 1 shared".
std::string DescribeLayers(const v1::Model& model) {
  const v1::Moe& moe = model.moe();
  std::string text = IsT5(model) ? absl::StrCat(model.num_layers(), " encoder and ",
                                                Plural(model.num_decoder_layers(), "decoder layer"))
                                 : Plural(model.num_layers(), "layer");
  if (moe.num_experts() == 0) return text + ", dense";
  int dense = 0;
  int fewest = moe.num_experts();
  for (int layer = 0; layer < Blocks(model).main_layers(); ++layer) {
    const int experts = ExpertsOfLayer(model, layer);
    if (experts == 0) ++dense;
    if (experts > 0) fewest = std::min(fewest, experts);
  }
  if (dense > 0) absl::StrAppend(&text, " (", dense, " dense)");
  absl::StrAppend(&text, ", top-", moe.top_k(), " of ",
                  fewest < moe.num_experts() ? absl::StrCat(fewest, " to ") : "",
                  Plural(moe.num_experts(), "expert"));
  if (moe.num_shared_experts() > 0)
    absl::StrAppend(&text, " and ", moe.num_shared_experts(), " shared");
  return text;
}

}  // namespace

CheckedJob CheckJobFile(const std::string& path, FileChecks checks) {
  spec::Problems problems(path);
  v1::JobSpec settings = spec::ReadJobFile(problems);
  return CheckJob(std::move(settings), std::move(problems), checks);
}

CheckedJob CheckJob(v1::JobSpec settings, spec::Problems problems, FileChecks checks) {
  CheckedJob job = {std::move(problems), std::move(settings), std::nullopt};
  if (checks == FileChecks::kNone) {
    if (job.spec.model().has_init_from()) job.problems.Doubt("model.init_from");
    if (job.spec.data().tokenizer().starts_with('/')) job.problems.Doubt("data.tokenizer");
    spec::Resolve(job.spec, job.problems);
  } else {
    job.spec = spec::Resolve(job.spec, job.problems);
    if (checks == FileChecks::kData ||
        (checks == FileChecks::kAllUnlessInUse && IsInUse(job.spec.checkpoint().directory()))) {
      job.problems.Doubt("checkpoint.directory");
    }
    job.findings = preflight::CheckFiles(job.spec, job.problems);
  }
  PrintProblems(job.problems);
  return job;
}

void PrintProblems(const spec::Problems& problems) {
  for (const spec::Problem& problem : problems.Sorted()) PrintMessage(problems.Format(problem));
}

Json CheckToJson(const CheckedJob& job) {
  std::vector<Json> problems;
  for (const spec::Problem& problem : job.problems.Sorted()) {
    problems.push_back(Json::Object({{"severity", spec::SeverityName(problem.severity)},
                                     {"file", job.problems.file()},
                                     {"line", problem.line > 0 ? Json(problem.line) : Json()},
                                     {"key", Json::TextOrNull(problem.key)},
                                     {"message", problem.message}}));
  }
  Json::Members members = {{"valid", job.valid()}, {"problems", Json::Array(problems)}};
  if (job.valid() && job.findings) {
    const ParameterCount count = CountParameters(job.spec.model());
    const std::optional<int64_t> step = job.findings->checkpoint_step;
    const v1::Parallelism& layout = job.spec.parallelism();
    members.insert(
        members.end(),
        {{"parameters", count.total},
         {"active_parameters", count.active},
         {"world_size", layout.automatic() ? Json() : Json(schedules::WorldSize(layout))},
         {"checkpoint_step", step ? Json(*step) : Json()}});
    const Json::Members data = DataMembers(job.spec, job.findings->data);
    members.insert(members.end(), data.begin(), data.end());
    members.emplace_back("job", Json::FromMessage(job.spec));
  }
  return Json::Object(members);
}

std::string DescribeModel(const v1::Model& model) {
  const ParameterCount count = CountParameters(model);
  return absl::StrFormat("Model: %s parameters, %s active a token; %s",
                         FormatCount(static_cast<double>(count.total)),
                         FormatCount(static_cast<double>(count.active)), DescribeLayers(model));
}

std::string Summary(const CheckedJob& job) {
  return absl::StrCat(DescribeModel(job.spec.model()), "\n",
                      SummarizeData(job.spec, job.findings->data));
}

}  // namespace baton::cli
