#include "checkpoint/box.h"

#include "checkpoint/testing.h"

namespace baton::checkpoint {

void PrintTo(const Box& box, std::ostream* out) { *out << box.ToString(); }

namespace {

using ::testing::ElementsAre;

TEST(BoxTest, Intersects) {
  EXPECT_EQ(Intersect({{0, 2}, {4, 4}}, {{3, 0}, {5, 5}}), (Box{{3, 2}, {1, 3}}));
  EXPECT_EQ(Intersect({{0, 0}, {4, 4}}, {{0, 4}, {4, 4}}), std::nullopt);
}

TEST(BoxTest, FitsOnlyInside) {
  EXPECT_TRUE((Box{{1, 2}, {2, 2}}).FitsIn({3, 4}));
  EXPECT_FALSE((Box{{1, 3}, {2, 2}}).FitsIn({3, 4}));
  EXPECT_FALSE((Box{{-1, 0}, {2, 2}}).FitsIn({3, 4}));
  EXPECT_FALSE((Box{{0}, {2}}).FitsIn({3, 4}));
}

TEST(BoxTest, CopiesOnlySharedElements) {
  const std::vector<float> source = {1, 2, 3, 4, 5, 6};
  std::vector<float> destination(6, 0);
  CopyShared({{1, 1}, {2, 3}}, source.data(), {{0, 2}, {3, 2}}, destination.data());
  EXPECT_THAT(destination, ElementsAre(0, 0, 2, 3, 5, 6));
}

TEST(BoxTest, RunsAreAsLongAsPossible) {
  std::vector<int64_t> runs;
  ForEachSharedRun(
      Box::Whole({2, 4, 5}), {{0, 1, 0}, {2, 2, 5}},
      [&](int64_t a, int64_t b, int64_t count) { runs.insert(runs.end(), {a, b, count}); });
  EXPECT_THAT(runs, ElementsAre(5, 0, 10, 25, 10, 10));
}

TEST(BoxTest, SplitsAFlatRangeIntoHeadBodyAndTail) {
  EXPECT_THAT(SplitFlatRange({{10, 20}, {4, 5}}, 3, 17),
              ElementsAre(Box{{10, 23}, {1, 2}}, Box{{11, 20}, {2, 5}}, Box{{13, 20}, {1, 2}}));
}

TEST(BoxTest, EveryFlatRangeIsItsPartsInOrder) {
  const std::vector<int64_t> shape = {5, 3, 4, 6};
  const Box box = {{1, 2, 0, 2}, {3, 1, 4, 3}};
  const std::vector<int64_t> all = GlobalIndices(shape, box);
  for (int64_t begin = 0; begin <= box.elements(); ++begin) {
    for (int64_t end = begin; end <= box.elements(); ++end) {
      const std::vector<Box> parts = SplitFlatRange(box, begin, end);
      std::vector<int64_t> joined;
      for (const Box& part : parts) {
        std::ranges::copy(GlobalIndices(shape, part), std::back_inserter(joined));
      }
      ASSERT_EQ(joined, std::vector(all.begin() + begin, all.begin() + end));
      ASSERT_LE(parts.size(), 5);
    }
  }
}

}  // namespace
}  // namespace baton::checkpoint
