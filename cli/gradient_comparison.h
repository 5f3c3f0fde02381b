#ifndef BATON_CLI_GRADIENT_COMPARISON_H_
#define BATON_CLI_GRADIENT_COMPARISON_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "baton/v1/metrics.pb.h"
#include "checkpoint/box.h"
#include "parameters/declaration.h"

namespace baton::cli {

// How far a layout's values are from those of one process, the reference. A NaN stays.
struct Distance {
  double max_difference = 0;
  double max_reference = 0;

  void Add(double value, double reference);
  double bound() const { return 1e-5 * max_reference + 1e-7; }
  // Never for a value that is not finite.
  bool matches() const;
};

struct ParameterComparison {
  std::string name;
  Distance distance;
};

struct MetricComparison {
  // As in a metrics file.
  std::string name;
  double value;
  double reference;

  bool matches() const;
};

// One step on a layout against the same step on one process.
struct Comparison {
  v1::StepMetrics step;
  v1::StepMetrics reference_step;
  // Empty if a step was skipped.
  std::vector<ParameterComparison> parameters;

  // The losses and the gradient norm.
  std::vector<MetricComparison> Metrics() const;
  // The layers whose experts got, or dropped, different numbers of tokens.
  std::vector<int> LayersRoutedDifferently() const;
  bool skipped() const { return step.skipped() || reference_step.skipped(); }
  bool matches() const;
};

using GradientSource = absl::FunctionRef<absl::Status(
    const ParameterDeclaration& parameter, const checkpoint::Box& box, float* destination)>;

// Holds at most `piece` elements of each source at a time.
absl::StatusOr<std::vector<ParameterComparison>> CompareGradients(const v1::Model& model,
                                                                  GradientSource layout,
                                                                  GradientSource reference,
                                                                  int64_t piece = 1 << 24);

}  // namespace baton::cli

#endif  // BATON_CLI_GRADIENT_COMPARISON_H_
