#include "cli/verify_report.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/output.h"
#include "schedules/mesh.h"

namespace baton::cli {
namespace {

std::string Mark(bool matches) { return matches ? "ok" : "DIFFERS"; }
std::string Short(double value) { return absl::StrFormat("%.2e", value); }
std::string Long(double value) { return absl::StrFormat("%.8g", value); }

std::string Verdict(const Comparison& comparison) {
  const auto& parameters = comparison.parameters;
  const auto differing = std::ranges::count_if(
      parameters, [](const ParameterComparison& p) { return !p.distance.matches(); });
  std::string text;
  if (comparison.matches()) {
    text = absl::StrCat("The layout matches one process: the losses, the gradient norm and all ",
                        parameters.size(), " gradients, in fp32");
    const auto tiny = std::ranges::count_if(parameters, [](const ParameterComparison& p) {
      return p.distance.max_reference < 10 * p.distance.bound();
    });
    if (tiny > 0)
      absl::StrAppend(&text, "\n", tiny, " of them are too near zero for that to prove much");
  } else if (comparison.skipped()) {
    text = "The layout cannot be verified: the step was skipped, as its gradient is not finite";
  } else {
    text = absl::StrCat("The layout does not match one process: ", differing, " of ",
                        parameters.size(), " gradients differ");
  }
  if (const std::vector<int> layers = comparison.LayersRoutedDifferently(); !layers.empty()) {
    absl::StrAppend(&text, "\nThe two runs routed tokens differently in ",
                    layers.size() == 1 ? "layer " : "layers ", absl::StrJoin(layers, ", "));
    if (!comparison.matches()) {
      absl::StrAppend(&text,
                      ". A near tie between two experts is the likely cause; try another "
                      "seed, or --shrink");
    }
  }
  return text;
}

}  // namespace

std::string DescribeComparison(const Comparison& comparison) {
  Rows gradients = {{"GRADIENT", "MAX|A-B|", "MAX|B|", "BOUND", "RESULT"}};
  for (const auto& [name, distance] : comparison.parameters) {
    gradients.push_back({name, Short(distance.max_difference), Short(distance.max_reference),
                         Short(distance.bound()), Mark(distance.matches())});
  }
  Rows metrics = {{"METRIC", "LAYOUT (A)", "ONE PROCESS (B)", "RESULT"}};
  for (const MetricComparison& metric : comparison.Metrics()) {
    metrics.push_back(
        {metric.name, Long(metric.value), Long(metric.reference), Mark(metric.matches())});
  }
  if (comparison.step.has_zero_gradients()) {
    metrics.push_back({"zero_gradients", absl::StrCat(comparison.step.zero_gradients()),
                       absl::StrCat(comparison.reference_step.zero_gradients()), "-"});
  }
  return absl::StrCat(comparison.skipped() ? "" : FormatTable(gradients) + "\n\n",
                      FormatTable(metrics), "\n\n", Verdict(comparison));
}

Json ComparisonToJson(const Comparison& comparison, const v1::JobSpec& job, bool shrunk) {
  std::vector<Json> parameters;
  parameters.reserve(comparison.parameters.size());
  for (const auto& [name, distance] : comparison.parameters) {
    parameters.push_back(Json::Object({{"name", name},
                                       {"max_difference", distance.max_difference},
                                       {"max_reference", distance.max_reference},
                                       {"bound", distance.bound()},
                                       {"matches", distance.matches()}}));
  }
  Json::Members metrics;
  for (const MetricComparison& metric : comparison.Metrics()) {
    metrics.emplace_back(metric.name, Json::Object({{"layout", metric.value},
                                                    {"reference", metric.reference},
                                                    {"matches", metric.matches()}}));
  }
  const Json zeros = comparison.step.has_zero_gradients()
                         ? Json::Object({{"layout", comparison.step.zero_gradients()},
                                         {"reference", comparison.reference_step.zero_gradients()}})
                         : Json();
  const std::vector<int> layers = comparison.LayersRoutedDifferently();
  return Json::Object(
      {{"matches", comparison.matches()},
       {"skipped", comparison.skipped()},
       {"shrunk", shrunk},
       {"world_size", schedules::WorldSize(job.parallelism())},
       {"layers_routed_differently", Json::Array(std::vector<Json>(layers.begin(), layers.end()))},
       {"metrics", Json::Object(metrics)},
       {"zero_gradients", zeros},
       {"parameters", Json::Array(parameters)},
       {"job", Json::FromMessage(job)}});
}

}  // namespace baton::cli
