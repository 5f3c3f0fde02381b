#include "worker/agent/outbox.h"

#include <string>
#include <vector>

#include "base/testing.h"
#include "proto/message_limits.h"
#include "worker/agent/backlog.h"

namespace baton::agent {
namespace {

using testing::ParseProto;

constexpr absl::Duration kNoWait = absl::ZeroDuration();

TEST(Outbox, RepeatsWhatWasNotAcknowledgedAndKeepsOnlyTheNewestExpertLoad) {
  const RankKey rank = {"job", 1, 0};
  const auto step = ParseProto<v1::EngineEvent>("step { expert_load { tokens: 1 } }");
  Outbox outbox;
  EXPECT_TRUE(outbox.Hold(rank, 5));
  EXPECT_FALSE(outbox.Hold(rank, 5));
  for (int i = 0; i < 3; ++i) outbox.Add(rank, step);
  outbox.Add(rank, v1::RankExit());
  v1::Hello hello;
  outbox.OpenStream(hello);
  EXPECT_EQ(outbox.Next(kNoWait)->events().events_size(), 4);
  EXPECT_EQ(outbox.Next(kNoWait)->message_case(), v1::AttachRequest::MESSAGE_NOT_SET);
  outbox.Acknowledge(1);
  outbox.CloseStream();
  EXPECT_FALSE(outbox.Next(kNoWait).has_value());

  hello.Clear();
  outbox.OpenStream(hello);
  EXPECT_EQ(hello.ranks(0).slot(), 5);
  outbox.Leave();
  EXPECT_TRUE(outbox.Next(kNoWait)->has_leaving());
  const v1::RankEvents again = outbox.Next(kNoWait)->events();
  ASSERT_EQ(again.events_size(), 3);
  EXPECT_EQ(again.events(0).sequence(), 2);
  EXPECT_EQ(again.events(0).engine().step().expert_load_size(), 0);
  EXPECT_EQ(again.events(1).engine().step().expert_load_size(), 1);
  outbox.Acknowledge(4);
  EXPECT_FALSE(outbox.HoldsRanks());
}

TEST(Outbox, StepsThatFollowCloselyWaitForThePaceOrForAnotherEvent) {
  const RankKey rank = {"job", 1, 0};
  const auto step = ParseProto<v1::EngineEvent>("step {}");
  for (const absl::Duration pace : {absl::Hours(1), absl::Milliseconds(1)}) {
    Outbox outbox({}, pace);
    v1::Hello hello;
    outbox.OpenStream(hello);
    outbox.Add(rank, step);
    EXPECT_EQ(outbox.Next(kNoWait)->events().events_size(), 1);
    outbox.Add(rank, step);
    outbox.Add(rank, step);
    if (pace < absl::Hours(1)) {
      v1::AttachRequest message;
      while (!message.has_events()) message = *outbox.Next(absl::InfiniteDuration());
      EXPECT_EQ(message.events().events_size(), 2);
    } else {
      EXPECT_FALSE(outbox.Next(kNoWait)->has_events());
      outbox.Add(rank, v1::RankExit());
      EXPECT_EQ(outbox.Next(kNoWait)->events().events_size(), 3);
    }
  }
}

TEST(Outbox, SendsNoMessageThatTheControllerWouldRefuse) {
  constexpr int kSteps = 100'000;
  const RankKey rank = {"job", 1, 0};
  Outbox outbox;
  v1::EngineEvent event;
  const auto step = ParseProto<v1::StepMetrics>(
      "step: 1 lm_loss: 1 aux_loss: 1 grad_norm: 1 learning_rate: 1 step_seconds: 1");
  for (int i = 0; i < kSteps; ++i) *event.mutable_history()->add_steps() = step;
  ASSERT_GT(event.ByteSizeLong(), size_t{kMaxMessageBytes});
  outbox.Add(rank, event);
  event.mutable_step()->add_expert_load()->mutable_tokens()->Resize(kMaxMessageBytes / 8, -1);
  outbox.Add(rank, event);
  event.mutable_failed()->set_error(std::string(kMaxMessageBytes, 'x'));
  outbox.Add(rank, event);

  v1::Hello hello;
  outbox.OpenStream(hello);
  int steps = 0;
  for (bool failed = false; !failed;) {
    const v1::AttachRequest message = *outbox.Next(kNoWait);
    ASSERT_TRUE(message.has_events());
    EXPECT_LT(message.ByteSizeLong(), size_t{kMaxMessageBytes});
    for (const v1::RankEvent& sent : message.events().events()) {
      steps += sent.engine().history().steps_size() + (sent.engine().has_step() ? 1 : 0);
      failed = sent.engine().has_failed();
    }
  }
  EXPECT_EQ(steps, kSteps + 1);
}

class BacklogTest : public ::testing::Test {
 protected:
  static constexpr size_t kLimit = 64 << 10;

  // Each step follows a line of output. Returns the most memory that the backlog took.
  size_t Train(Backlog& backlog, int steps, size_t line_bytes) {
    size_t peak = 0;
    for (int i = 0; i < steps; ++i) {
      v1::RankEvent event;
      event.set_sequence(++sequence_);
      event.mutable_output()->add_lines(std::string(line_bytes, 'x'));
      backlog.Push(event);
      event.set_sequence(++sequence_);
      event.mutable_engine()->mutable_step()->set_step(++step_);
      (*event.mutable_engine()->mutable_step()->mutable_phase_seconds())["forward"] = 1;
      backlog.Push(event);
      peak = std::max(peak, backlog.memory_bytes());
    }
    return peak;
  }

  // Also that each line of output is either there or counted in a note.
  void ExpectStepsFrom(const Backlog& backlog, int64_t first) const {
    int64_t step = first - 1;
    int64_t lines = 0;
    for (int64_t sent = 2 * step; backlog.HasAfter(sent);) {
      const v1::RankEvents message = backlog.After(sent);
      for (const v1::RankEvent& event : message.events()) {
        ASSERT_GT(event.sequence(), sent);
        sent = event.sequence();
        if (event.has_engine()) {
          ASSERT_EQ(event.engine().step().step(), ++step);
        }
        for (const std::string& line : event.output().lines()) {
          lines += line.starts_with('[') ? std::stoi(line.substr(line.rfind(' '))) : 1;
        }
      }
    }
    EXPECT_EQ(step, step_);
    if (first == 1) {
      EXPECT_EQ(lines, step_);
    }
  }

  const testing::ScratchDirectory folder_;
  int64_t sequence_ = 0;
  int64_t step_ = 0;
};

TEST_F(BacklogTest, GivesUpOutputBeforeItNeedsAFile) {
  Backlog backlog({kLimit, folder_.Path("missing")});
  EXPECT_LE(Train(backlog, 40, 8000), kLimit);
  ExpectStepsFrom(backlog, 1);
}

TEST_F(BacklogTest, KeepsEveryStepOfALongOutageWithinItsMemory) {
  Backlog backlog({kLimit, folder_.path()});
  EXPECT_LE(Train(backlog, 3000, 20), kLimit);
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
  ExpectStepsFrom(backlog, 1);

  backlog.DropThrough(2000);
  EXPECT_LE(Train(backlog, 1000, 20), kLimit);
  ExpectStepsFrom(backlog, 1001);
  backlog.DropThrough(sequence_);
  EXPECT_EQ(backlog.memory_bytes(), 0U);
  EXPECT_LE(Train(backlog, 1000, 20), kLimit);
  ExpectStepsFrom(backlog, 4001);
}

TEST_F(BacklogTest, GrowsRatherThanLoseAStepIfTheFileFails) {
  Backlog backlog({kLimit, folder_.Path("missing")});
  EXPECT_GT(Train(backlog, 3000, 20), kLimit);
  ExpectStepsFrom(backlog, 1);
}

}  // namespace
}  // namespace baton::agent
