#include "kernels/fp8/cuda.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>

#include <cmath>
#include <stdexcept>

#include "kernels/cuda/cuda_kernels.h"
#include "kernels/fp8/reference.h"
#include "kernels/fp8/scaled_stand_in.h"
#include "kernels/fp8/testing.h"
#include "kernels/reference.h"
#include "kernels/testing.h"

namespace baton::kernels::fp8 {
namespace {

using enum Format;
using enum Tiles;

// Half of a bf16 value's last place.
constexpr double kBf16Rounding = 0x1p-8;

const kernels::ReferenceKernels kProducts;
const ReferenceKernels kReference(kProducts);
const cuda::CudaKernels kGroupedProducts(/*grouped=*/true);

// Its rows' sizes cannot be read on the host.
RowGroups OnlyOnDevice(const RowGroups& rows) { return RowGroups(rows.sizes(), at::empty({0})); }

// A layer's grouped products, with operands that are the reference's.
struct GroupedLayer {
  GroupedLayer(const Recipe& recipe, at::IntArrayRef sizes, int64_t width, int64_t depth)
      : rows(Groups(sizes)) {
    const auto count = rows.sizes().sum().item<int64_t>();
    const Tensor values = Uneven({count, depth}).to(at::kBFloat16);
    x = kReference.Quantize(values, recipe.gradient);
    weights = kReference.Quantize(Uneven({std::ssize(sizes), width, depth}), recipe.weight);
    gradient_by_group =
        kReference.QuantizeByGroup(Uneven({count, width}).to(at::kBFloat16), rows, recipe.gradient);
    x_by_group = kReference.QuantizeByGroup(values, rows, recipe.input);
  }

  // In fp32, from a result of `dtype`.
  Tensor Output(const Fp8Kernels& kernels, const RowGroups& groups, at::ScalarType dtype) const {
    const Tensor out = at::full({x.codes.size(0), weights.codes.size(1)}, NAN, dtype);
    kernels.MultiplyGroups(x, weights, groups, out);
    return out.to(at::kFloat);
  }

  // Twice over, as it is written and then added.
  Tensor WeightGradient(const Fp8Kernels& kernels, const RowGroups& groups) const {
    Tensor out = at::full({weights.codes.size(0), weights.codes.size(1), x.depth}, NAN);
    kernels.ReduceGroups(gradient_by_group, x_by_group, groups, out, Write::kOverwrite);
    kernels.ReduceGroups(gradient_by_group, x_by_group, groups, out, Write::kAccumulate);
    return out;
  }

  void ExpectMatches(const Fp8Kernels& kernels, const RowGroups& groups, at::ScalarType dtype,
                     double tolerance) const {
    EXPECT_TRUE(
        Matches(Output(kernels, groups, dtype), Output(kReference, rows, at::kFloat), tolerance));
    EXPECT_TRUE(
        Matches(WeightGradient(kernels, groups), WeightGradient(kReference, rows), tolerance));
  }

  RowGroups rows;
  Quantized x, weights, gradient_by_group, x_by_group;
};

class Fp8CudaTest : public ::testing::Test {
 protected:
  Fp8CudaTest() { at::manual_seed(1); }
};

TEST_F(Fp8CudaTest, NativeProductsFollowTheComputeCapability) {
  EXPECT_FALSE(HasNativeProducts(8, 6, kE4M3, kWhole));
  EXPECT_TRUE(HasNativeProducts(8, 9, kE4M3, kWhole));
  EXPECT_FALSE(HasNativeProducts(8, 9, kE4M3, k128x128));
  EXPECT_TRUE(HasNativeProducts(9, 0, kE4M3, k128x128));
  EXPECT_FALSE(HasNativeProducts(10, 0, kE4M3, k128x128));
  EXPECT_FALSE(HasNativeProducts(9, 0, kE4M3, k1x32));
  EXPECT_TRUE(HasNativeProducts(10, 0, kE4M3, k32x32));
  EXPECT_FALSE(HasNativeProducts(10, 0, kHiF8, kWhole));
  EXPECT_TRUE(HasNativeGroupedProducts(9, kE4M3, kWhole));
  EXPECT_FALSE(HasNativeGroupedProducts(9, kE5M2, kWhole));
}

TEST_F(Fp8CudaTest, TheNameSaysWhatIsEmulated) {
  EXPECT_EQ(CudaKernels(kProducts, false, Experts::kOneByOne).Name(), "emulated");
  EXPECT_EQ(CudaKernels(kProducts, true).Name(), "native, experts emulated");
  EXPECT_EQ(CudaKernels(kProducts, true, Experts::kOneByOne).Name(), "native");
  EXPECT_EQ(CudaKernels(kProducts, true, Experts::kNativeGrouped).Name(), "native");
}

TEST_F(Fp8CudaTest, NativeDenseProductsEqualTheEmulationAtAnySize) {
  const CudaKernels native(kProducts, true);
  const std::vector<std::array<int64_t, 3>> sizes = {{0, 5, 3},      {3, 5, 0},       {1, 1, 1},
                                                     {32, 128, 128}, {133, 150, 270}, {7, 9, 650}};
  for (const Recipe& recipe : Recipes()) {
    if (recipe.input.format == kHiF8) continue;
    const std::vector<std::pair<Rule, Rule>> pairs = {{recipe.input, recipe.weight},
                                                      {recipe.gradient, recipe.weight},
                                                      {recipe.gradient, recipe.input},
                                                      {recipe.weight, recipe.gradient}};
    for (const auto& [left, right] : pairs) {
      for (const auto& [m, n, depth] : sizes) {
        SCOPED_TRACE(
            c10::str(Describe(left), " by ", Describe(right), ": ", m, "x", n, "x", depth));
        const Quantized a = kReference.Quantize(Uneven({m, depth}), left);
        const Quantized b = kReference.Quantize(Uneven({n, depth}), right);
        const Tensor expected = at::empty({m, n});
        kReference.Multiply(a, b, expected, Write::kOverwrite);

        // A gradient lies at any offset in a flat buffer.
        const Tensor out = at::full({m * n + 1}, NAN).slice(0, 1).view({m, n});
        const Tensor narrow = at::full({m, n}, NAN, at::kBFloat16);
        const int64_t before = ScaledProductCount();
        native.Multiply(a, b, out, Write::kOverwrite);
        native.Multiply(a, b, narrow, Write::kOverwrite);
        EXPECT_TRUE(Identical(narrow, out.to(at::kBFloat16)));
        native.Multiply(a, b, out, Write::kAccumulate);
        EXPECT_TRUE(Matches(out, expected.mul(2)));
        EXPECT_EQ(ScaledProductCount() - before, m * depth == 0 ? 0 : 3);
      }
    }
  }
}

TEST_F(Fp8CudaTest, NativeProductsOneByOneSkipEmptyExperts) {
  const CudaKernels native(kProducts, true, Experts::kOneByOne);
  for (const Recipe& recipe : Recipes()) {
    if (recipe.input.format == kHiF8) continue;
    for (const auto& [width, depth] : {std::pair{19, 140}, std::pair{32, 48}}) {
      SCOPED_TRACE(c10::str(recipe.name, ", width ", width));
      const GroupedLayer layer(recipe, {0, 1, 17, 0, 44, 144}, width, depth);
      const int64_t before = ScaledProductCount();
      layer.ExpectMatches(native, layer.rows, at::kFloat, 1e-5);
      EXPECT_EQ(ScaledProductCount() - before, 3 * 4);
    }
  }
}

TEST_F(Fp8CudaTest, ANativeGroupedProductIsOneCallAndNeedsNoSizesOnTheHost) {
  const CudaKernels native(kProducts, true, Experts::kNativeGrouped);
  const GroupedLayer layer(Recipes()[0], {0, 1, 17, 0, 44, 32, 0}, 19, 40);
  const int64_t before = ScaledProductCount();
  layer.ExpectMatches(native, OnlyOnDevice(layer.rows), at::kBFloat16, kBf16Rounding);
  EXPECT_EQ(ScaledProductCount() - before, 3);

  const GroupedLayer idle(Recipes()[0], {0, 0}, 16, 16);
  idle.ExpectMatches(native, OnlyOnDevice(idle.rows), at::kBFloat16, 0);
}

TEST_F(Fp8CudaTest, EmulatedGroupedProductsNeedNoSizesOnTheHost) {
  const CudaKernels emulated(kGroupedProducts, false);
  for (const Recipe& recipe : Recipes()) {
    SCOPED_TRACE(recipe.name);
    const GroupedLayer layer(recipe, {0, 1, 17, 0, 44}, 24, 40);
    // The scale of a whole tensor comes after a sum that was rounded, and is rounded in turn.
    const int roundings = recipe.input.tiles == kWhole ? 2 : 1;
    layer.ExpectMatches(emulated, OnlyOnDevice(layer.rows), at::kBFloat16,
                        roundings * kBf16Rounding);
  }
}

TEST_F(Fp8CudaTest, WhatHasNoNativeProductIsRefused) {
  const CudaKernels native(kProducts, true);
  const Tensor x = Uneven({16, 16});
  for (const Rule& rule :
       {RuleFor(kHiF8, kWhole), RuleFor(kE5M2, k1x32), RuleFor(kE4M3, k128x128)}) {
    const Quantized a = kReference.Quantize(x, rule);
    const int64_t before = ScaledProductCount();
    EXPECT_THROW(native.Multiply(a, a, x, Write::kOverwrite), c10::Error);
    EXPECT_EQ(ScaledProductCount(), before);
  }
}

TEST_F(Fp8CudaTest, GroupsThatExceedTheRowsStopTheKernel) {
  const CudaKernels emulated(kProducts, false);
  EXPECT_THROW(emulated.QuantizeByGroup(Uneven({4, 3}), Groups({3, 2}), RuleFor(kE4M3, k1x32)),
               std::logic_error);
}

}  // namespace
}  // namespace baton::kernels::fp8
