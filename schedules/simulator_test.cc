#include "schedules/simulator.h"

#include <utility>
#include <vector>

#include "schedules/testing.h"

namespace baton::schedules {
namespace {

using ::baton::testing::FailsWith;
using ::testing::ElementsAre;
using ::testing::FieldsAre;

constexpr double kF = 1;
constexpr double kB = 2;
constexpr double kW = 1;
constexpr double kPair = 3;

// Calls check(ranks, microbatches) from `per_rank` microbatches a rank up.
template <typename Check>
void ForManySizes(int per_rank, const Check& check) {
  for (int ranks = 2; ranks <= 32; ++ranks) {
    for (const int extra : {0, 1, 2, ranks - 1, ranks, 2 * ranks + 3}) {
      SCOPED_TRACE(absl::StrCat(ranks, " ranks, ", per_rank * ranks + extra, " microbatches"));
      check(ranks, per_rank * ranks + extra);
    }
  }
}

TEST(PublishedTest, OneFOneB) {
  ForManySizes(1, [](int ranks, int microbatches) {
    const Timeline timeline = SimulateEvenly(Layout(v1::SCHEDULE_1F1B, ranks), microbatches);
    EXPECT_EQ(timeline.bubble, (ranks - 1) * (kF + kB));
    for (int rank = 0; rank < ranks; ++rank) {
      EXPECT_EQ(timeline.ranks[rank].peak_activations, ranks - rank);
    }
  });
}

// The formula's F and B are those of a whole rank, whose layers the chunks share.
TEST(PublishedTest, Interleaved) {
  ForManySizes(1, [](int ranks, int microbatches) {
    for (const int chunks : {2, 3, 4}) {
      const Timeline timeline = SimulateEvenly(Interleaved(ranks, chunks), microbatches,
                                               {.forward = kF / chunks, .backward = kB / chunks});
      EXPECT_NEAR(timeline.bubble, (ranks - 1) * (kF + kB) / chunks, 1e-9);
      if (microbatches == 2 * ranks) {
        EXPECT_EQ(timeline.ranks[0].peak_activations, ranks * chunks + ranks - 1);
      }
    }
  });
}

TEST(PublishedTest, ZeroBubble) {
  ForManySizes(1, [](int ranks, int microbatches) {
    const Timeline timeline = SimulateEvenly(Layout(v1::SCHEDULE_ZERO_BUBBLE, ranks), microbatches,
                                             {.activations = 1, .deferred = 0.5});
    EXPECT_EQ(timeline.bubble, (ranks - 1) * (kF + kB - 2 * kW));
    for (int rank = 0; rank < ranks; ++rank) {
      EXPECT_EQ(timeline.ranks[rank].peak_activations, ranks - rank + 0.5 * rank);
    }
  });
}

TEST(PublishedTest, DualPipeV) {
  ForManySizes(2, [](int ranks, int microbatches) {
    const Timeline detached = SimulateEvenly(DualPipeV(ranks, /*detach=*/true), microbatches);
    EXPECT_EQ(detached.bubble, (ranks - 1) * (kPair + kB - 3 * kW));
    for (const RankTimeline& rank : detached.ranks) EXPECT_EQ(rank.peak_activations, 2 * ranks + 1);
    EXPECT_EQ(SimulateEvenly(DualPipeV(ranks, /*detach=*/false), microbatches).bubble,
              (ranks - 1) * (kPair + kB - kW));
  });
  for (int ranks = 2; ranks <= 32; ++ranks) {
    EXPECT_EQ(SimulateEvenly(DualPipeV(ranks, /*detach=*/true), 2 * ranks - 1).bubble,
              (ranks - 1) * (kPair + kB - 3 * kW));
  }
}

TEST(SimulatorTest, UnevenStagesAndSlowMessages) {
  const Costs costs = {.stages = {{.forward = 1, .backward = 2, .activations = 10},
                                  {.forward = 3, .backward = 5, .activations = 7}},
                       .transfer = 0.5};
  ASSERT_OK_AND_ASSIGN(const Timeline timeline,
                       Simulate(TrainingOrders(Layout(v1::SCHEDULE_1F1B, 2), 2), costs));
  EXPECT_THAT(timeline.ranks[0].tasks,
              ElementsAre(FieldsAre(0, 1), FieldsAre(1, 2), FieldsAre(10, 12), FieldsAre(18, 20)));
  EXPECT_THAT(timeline.ranks[1].tasks, ElementsAre(FieldsAre(1.5, 4.5), FieldsAre(4.5, 9.5),
                                                   FieldsAre(9.5, 12.5), FieldsAre(12.5, 17.5)));
  EXPECT_EQ(timeline.makespan, 20);
  EXPECT_EQ(timeline.bubble, 4);
  EXPECT_EQ(timeline.bubble_fraction(), 0.2);
  EXPECT_EQ(timeline.ranks[0].peak_activations, 20);
  EXPECT_EQ(timeline.ranks[1].peak_activations, 7);
}

TEST(SimulatorTest, StagesOnOneRankHandOverForFree) {
  EXPECT_EQ(SimulateEvenly(Interleaved(1, 3), 2, {}, /*transfer=*/100).makespan, 18);
}

TEST(SimulatorTest, APairTakesItsOwnTime) {
  // Rank 0 runs one pair, and five each of the forwards and the backwards alone.
  EXPECT_EQ(SimulateEvenly(DualPipeV(2, /*detach=*/true), 3, {.pair = 2.25}).ranks[0].busy, 17.25);
}

TEST(SimulatorTest, NamesATaskThatCannotRun) {
  std::vector<Order> orders = TrainingOrders(Layout(v1::SCHEDULE_1F1B, 2), 2);
  EXPECT_THAT(Simulate(orders, {.stages = std::vector<StageCosts>(1)}),
              FailsWith("no costs for the stage of 1F0"));
  std::swap(orders[0][0], orders[0][2]);
  EXPECT_THAT(Simulate(orders, {.stages = std::vector<StageCosts>(2)}),
              FailsWith("pipeline rank 0 never gets the input of 0B0"));
}

}  // namespace
}  // namespace baton::schedules
