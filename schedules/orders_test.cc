#include "schedules/orders.h"

#include <string>
#include <vector>

#include "schedules/requirements.h"
#include "schedules/testing.h"

namespace baton::schedules {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> Written(const std::vector<Order>& orders) {
  std::vector<std::string> lines;
  lines.reserve(orders.size());
  for (const Order& order : orders) lines.push_back(Notation(order));
  return lines;
}

TEST(OrdersTest, OneFOneBWarmsUpLongerOnEarlierRanks) {
  EXPECT_THAT(Written(TrainingOrders(Layout(v1::SCHEDULE_1F1B, 3), 4)),
              ElementsAre("0F0 0F1 0F2 0B0 0F3 0B1 0B2 0B3",  //
                          "1F0 1F1 1B0 1F2 1B1 1F3 1B2 1B3",  //
                          "2F0 2B0 2F1 2B1 2F2 2B2 2F3 2B3"));
}

TEST(OrdersTest, ZeroBubbleDefersLongerOnLaterRanks) {
  EXPECT_THAT(Written(TrainingOrders(Layout(v1::SCHEDULE_ZERO_BUBBLE, 3), 4)),
              ElementsAre("0F0 0F1 0F2 0I0 0W0 0F3 0I1 0W1 0I2 0W2 0I3 0W3",
                          "1F0 1F1 1I0 1F2 1I1 1W0 1F3 1I2 1W1 1I3 1W2 1W3",
                          "2F0 2I0 2F1 2I1 2F2 2I2 2W0 2F3 2I3 2W1 2W2 2W3"));
}

TEST(OrdersTest, InterleavedGoesInRoundsOfTheRanks) {
  EXPECT_THAT(Written(TrainingOrders(Interleaved(2, 2), 4)),
              ElementsAre("0F0 0F1 2F0 2F1 0F2 2B0 0F3 2B1 2F2 0B0 2F3 0B1 2B2 2B3 0B2 0B3",
                          "1F0 1F1 3F0 3B0 3F1 3B1 1F2 1B0 1F3 1B1 3F2 3B2 3F3 3B3 1B2 1B3"));
}

TEST(OrdersTest, InterleavedLengthensARoundForAMicrobatchLeftOver) {
  EXPECT_EQ(Notation(TrainingOrders(Interleaved(2, 2), 3)[1]),
            "1F0 1F1 1F2 3F0 3B0 3F1 3B1 3F2 3B2 1B0 1B1 1B2");
}

// Each piece of a line is one phase. Rank 0 has no phase 4 here, and rank 1 no 1, 3, 5 or 7.
TEST(OrdersTest, DualPipeVWithTheFewestMicrobatches) {
  EXPECT_THAT(Written(TrainingOrders(DualPipeV(2, /*detach=*/true), 3)),
              ElementsAre("0F0 0F1 "
                          "0F2 3F0 "
                          "3I0 3W0 3F1 "
                          "3B1 3F2&0B0 "
                          "3B2 0I1 "
                          "0W1 0I2 "
                          "0W2",
                          "1F0 2F0 1F1 2F1 "
                          "1F2 2B0 2F2&1B0 "
                          "2B1 1B1 2I2 1I2 "
                          "2W2 1W2"));
}

TEST(OrdersTest, DualPipeVWithoutDetachEndsWithFullBackwards) {
  EXPECT_THAT(Written(TrainingOrders(DualPipeV(2, /*detach=*/false), 3)),
              ElementsAre("0F0 0F1 0F2 3F0 3I0 3W0 3F1 3B1 3F2&0B0 3B2 0B1 0B2",
                          "1F0 2F0 1F1 2F1 1F2 2B0 2F2&1B0 2B1 1B1 2B2 1B2"));
}

TEST(OrdersTest, EvaluationKeepsEveryRankBusyOnceThePipelineIsFull) {
  EXPECT_THAT(Written(EvaluationOrders(DualPipeV(2, /*detach=*/false), 3)),
              ElementsAre("0F0 0F1 3F0 0F2 3F1 3F2", "1F0 2F0 1F1 2F1 1F2 2F2"));
  for (const v1::Parallelism& layout : EverySchedule(4)) {
    ASSERT_OK_AND_ASSIGN(const Timeline timeline,
                         Simulate(EvaluationOrders(layout, 40),
                                  {.stages = std::vector<StageCosts>(Mesh(layout).stages())}));
    EXPECT_EQ(timeline.bubble, layout.schedule() == v1::SCHEDULE_DUALPIPEV ? 6 : 3)
        << layout.ShortDebugString();
  }
}

TEST(RequirementsTest, NamesTheRuleAndTheNearestValue) {
  using enum BrokenRule::Setting;
  using ::testing::FieldsAre;
  using ::testing::HasSubstr;
  using ::testing::Optional;
  EXPECT_THAT(CheckSchedule(v1::SCHEDULE_DUALPIPEV, 4, 0, 6),
              Optional(FieldsAre(kMicrobatches, HasSubstr("at least 7 microbatches"), 7)));
  EXPECT_THAT(CheckSchedule(v1::SCHEDULE_DUALPIPEV, 1, 0, 6),
              Optional(FieldsAre(kRanks, HasSubstr("at least 2 pipeline ranks"), 2)));
  EXPECT_THAT(CheckSchedule(v1::SCHEDULE_INTERLEAVED, 4, 1, 8),
              Optional(FieldsAre(kChunks, HasSubstr("at least 2 chunks"), 2)));
  EXPECT_THAT(CheckSchedule(v1::SCHEDULE_1F1B, 4, 0, 0),
              Optional(FieldsAre(kMicrobatches, HasSubstr("at least 1 microbatch"), 1)));
  EXPECT_FALSE(CheckSchedule(v1::SCHEDULE_DUALPIPEV, 4, 0, 7));
  EXPECT_FALSE(CheckSchedule(v1::SCHEDULE_INTERLEAVED, 4, 2, 1));
  EXPECT_FALSE(CheckSchedule(v1::SCHEDULE_ZERO_BUBBLE, 1, 0, 1));
}

}  // namespace
}  // namespace baton::schedules
