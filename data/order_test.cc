#include "data/order.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/testing.h"

namespace baton::data {
namespace {

using ::testing::ElementsAre;

Tokens Order(int64_t size, int64_t seed, int64_t source, int64_t epoch) {
  Tokens order = Count(0, size);
  std::ranges::transform(order, order.begin(), Permutation(size, seed, source, epoch));
  return order;
}

// Saved checkpoints resume into this order.
TEST(PermutationTest, NeverChanges) {
  EXPECT_THAT(Order(10, 1234, 0, 0), ElementsAre(4, 9, 3, 6, 7, 1, 2, 0, 5, 8));
  EXPECT_THAT(Order(10, 1234, 0, 1), ElementsAre(6, 1, 0, 4, 9, 5, 3, 2, 8, 7));
  EXPECT_THAT(Order(10, 1234, 1, 0), ElementsAre(3, 1, 8, 4, 0, 6, 5, 7, 9, 2));
  const Permutation huge(1'000'000'000'000, -7, 3, 2);
  EXPECT_EQ(huge(0), 413089024430);
  EXPECT_EQ(huge(999'999'999'999), 625550053591);
}

TEST(PermutationTest, VisitsEverySampleOnce) {
  for (const int64_t size : {1, 2, 3, 63, 64, 65, 1000, 4097}) {
    Tokens order = Order(size, 5, 0, 0);
    std::ranges::sort(order);
    EXPECT_EQ(order, Count(0, size));
  }
}

TEST(PermutationTest, FavoursNoPosition) {
  std::array<std::array<int, 5>, 5> counts = {};
  for (int epoch = 0; epoch < 5000; ++epoch) {
    const Tokens order = Order(5, 1, 0, epoch);
    for (int i = 0; i < 5; ++i) ++counts[i][order[i]];
  }
  for (const auto& position : counts) {
    for (const int count : position) EXPECT_NEAR(count, 1000, 120);
  }
}

TEST(WholeSharesTest, KeepsDecimalsExact) {
  EXPECT_THAT(WholeShares({0.7, 0.2, 0.1, 0}),
              ElementsAre(700'000'000'000, 200'000'000'000, 100'000'000'000, 0));
  EXPECT_THAT(WholeShares({3e300, 1e-300}), ElementsAre(300'000'000'000, 1));
}

// Saved checkpoints resume into this order too.
TEST(BlendTest, NeverChanges) {
  const Blend blend({0.5, 0.3, 0.2});
  std::vector<int> sources(10);
  for (int n = 0; n < 10; ++n) sources[n] = blend.At(n).source;
  EXPECT_THAT(sources, ElementsAre(0, 1, 0, 2, 0, 1, 0, 2, 0, 1));
}

TEST(BlendTest, EveryPrefixFollowsTheWeightsAndSkipsNoSample) {
  const std::vector<double> weights = {5, 0.01, 0, 2.99, 1, 1};
  const Blend blend(weights);
  std::vector<int64_t> drawn(weights.size());
  for (int n = 0; n < 5000; ++n) {
    const Blend::Draw draw = blend.At(n);
    ASSERT_EQ(draw.index, drawn[draw.source]++);
    for (size_t i = 0; i < weights.size(); ++i) {
      ASSERT_NEAR(drawn[i], (n + 1) * weights[i] / 10, 1.5);
    }
  }
  EXPECT_THAT(drawn, ElementsAre(2500, 5, 0, 1495, 500, 500));
}

TEST(BlendTest, JumpsToAnyPosition) {
  const Blend::Draw draw = Blend({3, 1}).At(4'000'000'000'000'002);
  EXPECT_EQ(draw.source, 1);
  EXPECT_EQ(draw.index, 1'000'000'000'000'000);
}

}  // namespace
}  // namespace baton::data
