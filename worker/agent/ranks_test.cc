// Ranks as real processes, without a controller.

#include "worker/agent/ranks.h"

#include <csignal>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "base/testing.h"

namespace baton::agent {
namespace {

using ::testing::ElementsAre;

constexpr absl::Duration kPatience = absl::Seconds(40);

class RanksTest : public ::testing::Test {
 protected:
  RanksTest() {
    v1::Hello hello;
    outbox_.OpenStream(hello);
  }

  void Start(const std::string& behaviour, int rank) {
    key_.rank = rank;
    v1::AttachResponse message;
    v1::RankAssignment& assignment = *message.mutable_start()->mutable_assignment();
    assignment.set_job_id(key_.job_id);
    assignment.set_attempt(key_.attempt);
    assignment.set_rank(rank);
    assignment.mutable_spec()->set_name(behaviour);
    ranks_.Obey(message, "host");
  }

  void Tell(std::string_view command) {
    v1::AttachResponse message;
    *message.mutable_command()->mutable_id() = IdOf(key_);
    *message.mutable_command()->mutable_command() = testing::ParseProto<v1::EngineCommand>(command);
    ranks_.Obey(message, "host");
  }

  void AwaitOperation(std::string_view operation) {
    const absl::Time deadline = absl::Now() + kPatience;
    while (ranks_.Heartbeat().ranks(0).heartbeat().operation() != operation) {
      ASSERT_LT(absl::Now(), deadline);
      absl::SleepFor(absl::Milliseconds(1));
    }
  }

  std::vector<v1::RankEvent> EventsToTheExit() {
    EXPECT_TRUE(ranks_.AwaitExits(absl::Now() + kPatience));
    std::vector<v1::RankEvent> events;
    for (;;) {
      const v1::RankEvents next = outbox_.Next(absl::ZeroDuration())->events();
      if (next.events().empty()) return events;
      events.insert(events.end(), next.events().begin(), next.events().end());
    }
  }

  RankKey key_ = {"job", 1, 0};
  Outbox outbox_;
  Ranks ranks_{EngineFile::Open("worker/agent/fake_engine").value(), SlotPlan(), outbox_};
};

TEST_F(RanksTest, HeartbeatsStayOutOfTheOutboxAndEachSaveIsPassedOnOnce) {
  Start("saver", 0);
  AwaitOperation("idling");
  EXPECT_EQ(KeyOf(ranks_.Heartbeat().ranks(0).id()), key_);
  for (const int request : {1, 1, 2, 1, 2, 3}) Tell(absl::StrCat("save { request: ", request, "}"));
  Tell("stop {}");
  Tell("stop {}");

  const std::vector<v1::RankEvent> events = EventsToTheExit();
  std::vector<int64_t> saves;
  for (const v1::RankEvent& event : events) {
    EXPECT_FALSE(event.engine().has_heartbeat());
    if (event.engine().has_checkpoint_saved()) {
      saves.push_back(event.engine().checkpoint_saved().request());
    }
  }
  EXPECT_THAT(saves, ElementsAre(1, 2, 3));
  EXPECT_TRUE(events.back().exit().clean());
  EXPECT_EQ(events.back().exit().last_heartbeat().operation(), "idling");
  EXPECT_EQ(ranks_.Heartbeat().ranks_size(), 0);
}

TEST_F(RanksTest, ACrashReportsItsSignalAndABoundedPartOfAFlood) {
  Start("crash", 1);
  Tell("rendezvous {}");
  const std::vector<v1::RankEvent> events = EventsToTheExit();
  int64_t passed = 0;
  int64_t dropped = 0;
  for (const v1::RankEvent& event : events) {
    for (const std::string& line : event.output().lines()) {
      line.starts_with('[') ? dropped += std::stoi(line.substr(line.rfind(' '))) : ++passed;
    }
  }
  EXPECT_GT(passed, 0);
  EXPECT_GT(dropped, 0);
  EXPECT_EQ(passed + dropped, 20'001);
  const v1::RankExit& exit = events.back().exit();
  EXPECT_EQ(exit.signal(), SIGABRT);
  EXPECT_FALSE(exit.killed() || exit.out_of_memory() || exit.clean());
  EXPECT_EQ(exit.last_heartbeat().operation(), "starting");
}

TEST_F(RanksTest, TheWorkersOwnKillIsToldApart) {
  Start("stubborn", 0);
  AwaitOperation("starting");
  ranks_.KillAll();
  const v1::RankExit exit = EventsToTheExit().back().exit();
  EXPECT_EQ(exit.signal(), SIGKILL);
  EXPECT_TRUE(exit.killed());
  EXPECT_FALSE(exit.out_of_memory());
}

}  // namespace
}  // namespace baton::agent
