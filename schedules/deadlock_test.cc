#include "schedules/deadlock.h"

#include <string>

#include "schedules/testing.h"

namespace baton::schedules {
namespace {

using ::baton::testing::FailsWith;

Mesh TwoRanks() { return Mesh(Layout(v1::SCHEDULE_1F1B, 1, {.data = 2, .expert = 2})); }

PeerExchange Send(int peer, const std::string& label) { return {{{peer, label}}, {}}; }
PeerExchange Receive(int peer, const std::string& label) { return {{}, {{peer, label}}}; }

TEST(DeadlockTest, CrossedSendsMustBeGrouped) {
  EXPECT_THAT(CheckForDeadlock(TwoRanks(),
                               {{Send(1, "a"), Receive(1, "b")}, {Send(0, "b"), Receive(0, "a")}}),
              FailsWith("deadlock: rank 0 waits at sending a to rank 1; rank 1 waits"));
  EXPECT_OK(CheckForDeadlock(
      TwoRanks(), {{PeerExchange{{{1, "a"}}, {{1, "b"}}}}, {Send(0, "b"), Receive(0, "a")}}));
}

TEST(DeadlockTest, MessagesPairByOrder) {
  EXPECT_THAT(CheckForDeadlock(TwoRanks(),
                               {{Send(1, "a"), Send(1, "b")}, {Receive(0, "b"), Receive(0, "a")}}),
              FailsWith("rank 0 sends a where rank 1 expects b"));
}

TEST(DeadlockTest, CommunicatorsNeedOneOrder) {
  const Collective dispatch{Group::kExpert, "dispatch"};
  const Collective reduce{Group::kData, "reduce"};
  EXPECT_OK(CheckForDeadlock(TwoRanks(), {{dispatch, reduce}, {dispatch, reduce}}));
  EXPECT_THAT(CheckForDeadlock(TwoRanks(), {{dispatch, reduce}, {reduce, dispatch}}),
              FailsWith("deadlock"));
  EXPECT_THAT(CheckForDeadlock(TwoRanks(), {{dispatch}, {}}), FailsWith("deadlock"));
  EXPECT_THAT(CheckForDeadlock(TwoRanks(), {{dispatch}, {Collective{Group::kExpert, "other"}}}),
              FailsWith("rank 1 issues other"));
}

}  // namespace
}  // namespace baton::schedules
