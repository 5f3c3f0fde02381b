#include "worker/fp8/recipe.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "spec/names.h"

namespace baton::fp8 {
namespace {

using kernels::fp8::Format;
using kernels::fp8::Tiles;

// Those of activations and gradients, and those of weights.
std::pair<Tiles, Tiles> TilesOf(v1::Fp8Recipe recipe) {
  switch (recipe) {
    case v1::FP8_RECIPE_BLOCKWISE:
      return {Tiles::k1x128, Tiles::k128x128};
    case v1::FP8_RECIPE_MXFP8:
      return {Tiles::k1x32, Tiles::k1x32};
    case v1::FP8_RECIPE_MXFP8_32X32:
      return {Tiles::k1x32, Tiles::k32x32};
    default:
      return {Tiles::kWhole, Tiles::kWhole};
  }
}

Format FormatOf(v1::Fp8Format format, Operand operand) {
  if (format == v1::FP8_FORMAT_HIF8) return Format::kHiF8;
  return format == v1::FP8_FORMAT_HYBRID && operand == kGradient ? Format::kE5M2 : Format::kE4M3;
}

// HiF8's large values have few mantissa bits, so a tensor is kept well below them, as in MindSpeed.
float TargetOf(Format format, Operand operand) {
  if (format != Format::kHiF8) return kernels::fp8::Largest(format);
  return operand == kGradient ? 224 : 15;
}

}  // namespace

Rules RulesOf(const v1::Fp8& settings) {
  const auto [of_rows, of_weights] = TilesOf(settings.recipe());
  const auto rule = [&](Operand operand, Tiles tiles) {
    const Format format = FormatOf(settings.format(), operand);
    return kernels::fp8::Rule{format, tiles,
                              std::ldexp(TargetOf(format, operand), -settings.margin())};
  };
  return {rule(kInput, of_rows), rule(kWeight, of_weights), rule(kGradient, of_rows)};
}

std::string Describe(const v1::Fp8& settings) {
  return absl::StrCat(spec::EnumName(settings.recipe()), " ", spec::EnumName(settings.format()));
}

}  // namespace baton::fp8
