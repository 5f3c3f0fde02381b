#include "cli/gradient_comparison.h"

#include <algorithm>
#include <cmath>

#include "base/status_macros.h"

namespace baton::cli {
namespace {

// std::max would drop a NaN.
void Raise(double& largest, double value) {
  if (value > largest || std::isnan(value)) largest = value;
}

}  // namespace

void Distance::Add(double value, double reference) {
  Raise(max_difference, std::abs(value - reference));
  Raise(max_reference, std::abs(reference));
}

bool Distance::matches() const {
  return std::isfinite(max_difference) && max_difference <= bound();
}

bool MetricComparison::matches() const {
  Distance distance;
  distance.Add(value, reference);
  return distance.matches();
}

std::vector<MetricComparison> Comparison::Metrics() const {
  const v1::StepMetrics& reference = reference_step;
  std::vector<MetricComparison> metrics = {{"lm_loss", step.lm_loss(), reference.lm_loss()},
                                           {"aux_loss", step.aux_loss(), reference.aux_loss()}};
  const google::protobuf::Reflection& reflection = *v1::StepMetrics::GetReflection();
  for (const char* name :
       {"encoder_aux_loss", "decoder_aux_loss", "mtp_loss", "validation_loss", "test_loss"}) {
    const auto* field = v1::StepMetrics::descriptor()->FindFieldByName(name);
    if (!reflection.HasField(step, field) && !reflection.HasField(reference, field)) continue;
    metrics.push_back(
        {name, reflection.GetDouble(step, field), reflection.GetDouble(reference, field)});
  }
  for (const v1::SourceLoss& expected : reference.validation_losses()) {
    const auto& losses = step.validation_losses();
    const auto loss = std::ranges::find(losses, expected.name(), &v1::SourceLoss::name);
    metrics.push_back({"validation_losses." + expected.name(),
                       loss == losses.end() ? 0 : loss->loss(), expected.loss()});
  }
  metrics.push_back({"grad_norm", step.grad_norm(), reference.grad_norm()});
  return metrics;
}

std::vector<int> Comparison::LayersRoutedDifferently() const {
  std::vector<int> layers;
  for (const v1::ExpertLoad& expected : reference_step.expert_load()) {
    const auto load =
        std::ranges::find(step.expert_load(), expected.layer(), &v1::ExpertLoad::layer);
    if (load == step.expert_load().end() || load->dropped() != expected.dropped() ||
        !std::ranges::equal(load->tokens(), expected.tokens())) {
      layers.push_back(expected.layer());
    }
  }
  return layers;
}

bool Comparison::matches() const {
  return !skipped() && std::ranges::all_of(Metrics(), &MetricComparison::matches) &&
         std::ranges::all_of(parameters, &Distance::matches, &ParameterComparison::distance);
}

absl::StatusOr<std::vector<ParameterComparison>> CompareGradients(const v1::Model& model,
                                                                  GradientSource layout,
                                                                  GradientSource reference,
                                                                  int64_t piece) {
  std::vector<ParameterComparison> result;
  std::vector<float> ours;
  std::vector<float> theirs;
  for (const ParameterDeclaration& parameter : DeclareParameters(model)) {
    if (!parameter.is_trained()) continue;
    const checkpoint::Box whole = checkpoint::Box::Whole(parameter.shape);
    Distance distance;
    for (int64_t begin = 0; begin < whole.elements(); begin += piece) {
      const int64_t end = std::min(begin + piece, whole.elements());
      for (const checkpoint::Box& box : checkpoint::SplitFlatRange(whole, begin, end)) {
        ours.resize(box.elements());
        theirs.resize(box.elements());
        RETURN_IF_ERROR(layout(parameter, box, ours.data()));
        RETURN_IF_ERROR(reference(parameter, box, theirs.data()));
        for (size_t i = 0; i < ours.size(); ++i) distance.Add(ours[i], theirs[i]);
      }
    }
    result.push_back({parameter.name, distance});
  }
  return result;
}

}  // namespace baton::cli
