#include "planner/fp8_bytes.h"

#include <algorithm>

#include "parameters/declaration.h"
#include "planner/shapes.h"
#include "spec/fp8.h"

namespace baton::planner {
namespace {

// A code and its share of a scale.
double BytesPerValue(v1::Fp8Recipe recipe, bool weight) {
  switch (recipe) {
    case v1::FP8_RECIPE_BLOCKWISE:
      return 1 + kFloat / (weight ? 128 * 128 : 128);
    case v1::FP8_RECIPE_MXFP8:
      return 1 + kFloat / 32;
    case v1::FP8_RECIPE_MXFP8_32X32:
      return 1 + kFloat / (weight ? 32 * 32 : 32);
    default:
      return 1;
  }
}

// How many values the operands of a weight's three products have on one rank.
struct Operands {
  double weight;
  double input;
  double gradient;
};

Operands OperandsOf(const v1::JobSpec& job, const ParameterDeclaration& parameter,
                    double routing_skew) {
  const Shapes s(job, KindOf(job.model(), parameter.blocks.front()));
  const auto elements = static_cast<double>(parameter.elements());
  const auto depth = static_cast<double>(parameter.shape.back());
  const double width = elements / depth;
  if (parameter.expert_dimension != kNotSharded) {
    const double ranks = job.parallelism().expert();
    const double rows = s.rows * std::min(routing_skew, ranks);
    return {elements / ranks, rows * depth, rows * width / s.experts};
  }
  if (parameter.tensor_dimension == kNotSharded) {
    return {elements, s.own_tokens * depth, s.own_tokens * width};
  }
  const double rows = parameter.role == Role::kCrossKeyValue ? s.encoder_tokens : s.tokens;
  const bool cuts_depth = parameter.tensor_dimension + 1 == std::ssize(parameter.shape);
  return {elements / s.tensor, rows * depth / (cuts_depth ? s.tensor : 1),
          rows * width / (cuts_depth ? 1 : s.tensor)};
}

}  // namespace

double ReusedWeightBytes(const v1::JobSpec& job, const schedules::Shard& shard) {
  const v1::Fp8& fp8 = job.precision().fp8();
  if (!fp8.reuse_quantized_weights() || !spec::InFp8(job, shard.declaration)) return 0;
  // One copy for the forward, and its transpose for the backward.
  return 2 * static_cast<double>(shard.elements) * BytesPerValue(fp8.recipe(), /*weight=*/true);
}

double QuantizedOperandBytes(const v1::JobSpec& job, double routing_skew) {
  if (!job.precision().has_fp8()) return 0;
  const v1::Fp8& fp8 = job.precision().fp8();
  // Whether a GPU multiplies natively is not known here, and emulation widens the codes again.
  const double activation = kFloat + BytesPerValue(fp8.recipe(), /*weight=*/false);
  const double weight =
      kFloat + (fp8.reuse_quantized_weights() ? 0 : BytesPerValue(fp8.recipe(), /*weight=*/true));
  double most = 0;
  for (const ParameterDeclaration& parameter : DeclareParameters(job.model())) {
    if (!spec::InFp8(job, parameter)) continue;
    const Operands values = OperandsOf(job, parameter, routing_skew);
    // Each product has two of the three.
    most =
        std::max({most, activation * (values.input + values.gradient),
                  activation * std::max(values.input, values.gradient) + weight * values.weight});
  }
  return most;
}

}  // namespace baton::planner
