#include "checkpoint/random_weights.h"

#include <cmath>
#include <numbers>

#include "checkpoint/initial_weights.h"
#include "checkpoint/testing.h"

namespace baton::checkpoint {
namespace {

using ::testing::Each;
using ::testing::FloatNear;
using ::testing::Pointwise;

std::vector<float> Draw(const ParameterDeclaration& parameter, const Box& box, int64_t seed = 1234,
                        double init_std = 0.02) {
  v1::JobSpec job;
  job.set_seed(seed);
  job.mutable_model()->set_init_std(init_std);
  std::vector<float> values(box.elements());
  EXPECT_OK((*OpenInitialWeights(job))->Read(parameter, box, values.data()));
  return values;
}

ParameterDeclaration Weight(const std::vector<int64_t>& shape) {
  return {.name = "w", .role = Role::kExpertDown, .shape = shape};
}

// The values are Box-Muller's in double precision.
TEST(RandomWeightsTest, NeverChanges) {
  EXPECT_THAT(Draw(Parameter("embedding"), {{0, 0}, {2, 3}}),
              Pointwise(FloatNear(2e-8), {0.01290427F, -0.01847454F, -0.02160903F, -0.02712307F,
                                          0.01328280F, -0.00264397F}));
  EXPECT_THAT(Draw(Parameter("final_norm"), {{1}, {2}}), Each(1));
}

TEST(RandomWeightsTest, EveryBoxIsAPartOfTheSameTensor) {
  const auto weight = Weight({3, 7, 601});
  const std::vector<float> whole = Draw(weight, Box::Whole(weight.shape));
  for (const Box& box :
       {Box{{1, 0, 0}, {2, 7, 601}}, Box{{0, 3, 5}, {3, 2, 513}}, Box{{2, 6, 600}, {1, 1, 1}}}) {
    std::vector<float> expected;
    for (const int64_t index : GlobalIndices(weight.shape, box)) expected.push_back(whole[index]);
    EXPECT_EQ(Draw(weight, box), expected);
  }
}

TEST(RandomWeightsTest, ExpertsParametersAndSeedsDiffer) {
  const auto down = Parameter("layers.0.moe.down");
  const Box expert = {{0, 0, 0}, {1, 3, 5}};
  EXPECT_NE(Draw(down, expert), Draw(down, {{1, 0, 0}, {1, 3, 5}}));
  EXPECT_NE(Draw(down, expert), Draw(Weight(down.shape), expert));
  EXPECT_NE(Draw(down, expert), Draw(down, expert, /*seed=*/1235));
}

TEST(RandomWeightsTest, IsNormalAndUncorrelated) {
  constexpr double kCount = 1e6;
  const std::vector<float> values = Draw(Weight({1000, 1000}), Box::Whole({1000, 1000}), 7, 1);
  for (const double x : {-3.0, -2.0, -1.0, -0.3, 0.0, 0.3, 1.0, 2.0, 3.0}) {
    const double p = std::erfc(-x / std::numbers::sqrt2) / 2;
    const auto below = std::ranges::count_if(values, [&](float value) { return value < x; });
    EXPECT_NEAR(below / kCount, p, 4 * std::sqrt(p * (1 - p) / kCount)) << x;
  }
  for (const size_t lag : {0, 1, 2, 1000}) {
    double sum = 0;
    for (size_t i = lag; i < values.size(); ++i) sum += values[i] * values[i - lag];
    EXPECT_NEAR(sum / kCount, lag == 0 ? 1 : 0, 0.005) << lag;
  }
}

}  // namespace
}  // namespace baton::checkpoint
