#include "schedules/programs.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_join.h"
#include "schedules/compile.h"
#include "schedules/requirements.h"
#include "schedules/testing.h"

namespace baton::schedules {
namespace {

using ::baton::testing::FailsWith;

// A send is ">" and a receive "<" before the consumer's name, and "!" marks a reduction.
std::string Written(const v1::Program& program) {
  const auto name = [](const v1::Work& work, const char* letter) {
    return absl::StrCat(work.stage(), letter, work.microbatch(), work.reduce() ? "!" : "");
  };
  std::vector<std::string> words;
  for (const v1::Instruction& step : program.instructions()) {
    std::vector<std::string> messages;
    for (const v1::Message& message : step.transfer().sends()) {
      messages.push_back(">" + name(message.consumer(), message.gradient() ? "B" : "F"));
    }
    for (const v1::Message& message : step.transfer().receives()) {
      messages.push_back("<" + name(message.consumer(), message.gradient() ? "B" : "F"));
    }
    if (step.has_transfer()) words.push_back("[" + absl::StrJoin(messages, " ") + "]");
    if (step.has_forward()) words.push_back(name(step.forward(), "F"));
    if (step.has_backward()) words.push_back(name(step.backward(), "B"));
    if (step.has_input_gradient()) words.push_back(name(step.input_gradient(), "I"));
    if (step.has_weight_gradient()) words.push_back(name(step.weight_gradient(), "W"));
    if (step.has_reduce_gradients()) words.emplace_back("end");
  }
  return absl::StrJoin(words, " ");
}

v1::JobSpec Job(const v1::Parallelism& layout, int microbatches) {
  v1::JobSpec job;
  *job.mutable_parallelism() = layout;
  job.mutable_training()->set_micro_batch_size(2);
  job.mutable_training()->set_global_batch_size(2 * microbatches * layout.data());
  return job;
}

auto CompileTraining(const v1::JobSpec& job) { return CompilePipeline(job, Purpose::kTraining); }

TEST(CompileTest, EachRankAccumulatesItsShareOfTheBatch) {
  ASSERT_OK_AND_ASSIGN(
      const auto programs,
      CompileTraining(Job(Layout(v1::SCHEDULE_1F1B, 1, {.data = 2, .expert = 2}), 3)));
  ASSERT_EQ(programs.size(), 1);
  EXPECT_EQ(Written(programs[0]), "0F0 0B0 0F1 0B1 0F2 0B2! end");
}

TEST(CompileTest, CrossingMessagesAreGrouped) {
  ASSERT_OK_AND_ASSIGN(const auto programs, CompileTraining(Job(Layout(v1::SCHEDULE_1F1B, 2), 3)));
  EXPECT_EQ(Written(programs[0]),
            "0F0 [>1F0] 0F1 [>1F1 <0B0] 0B0 0F2 [>1F2 <0B1] 0B1 [<0B2] 0B2! end");
  EXPECT_EQ(Written(programs[1]),
            "[<1F0] 1F0 [<1F1] 1B0 [>0B0] 1F1 1B1 [>0B1 <1F2] 1F2 1B2! [>0B2] end");
}

TEST(CompileTest, TheLastDeferredWeightGradientReduces) {
  ASSERT_OK_AND_ASSIGN(const auto programs,
                       CompileTraining(Job(Layout(v1::SCHEDULE_ZERO_BUBBLE, 1), 2)));
  EXPECT_EQ(Written(programs[0]), "0F0 0I0 0W0 0F1 0I1 0W1! end");
}

TEST(CompileTest, StagesOnOneRankNeedNoMessages) {
  ASSERT_OK_AND_ASSIGN(const auto programs, CompileTraining(Job(Interleaved(1, 2), 1)));
  EXPECT_EQ(Written(programs[0]), "0F0 1F0 1B0! 0B0! end");
}

TEST(CompileTest, EvaluationRunsForwardsOnly) {
  ASSERT_OK_AND_ASSIGN(
      const auto programs,
      CompilePipeline(Job(DualPipeV(2, /*detach=*/true, {.tensor = 2}), 3), Purpose::kEvaluation));
  ASSERT_EQ(programs.size(), 2);
  EXPECT_EQ(Written(programs[0]), "0F0 [>1F0] 0F1 [>1F1 <3F0] 3F0 0F2 [>1F2 <3F1] 3F1 [<3F2] 3F2");
  EXPECT_EQ(Written(programs[1]),
            "[<1F0] 1F0 [<1F1] 2F0 [>3F0] 1F1 2F1 [>3F1 <1F2] 1F2 2F2 [>3F2]");
}

TEST(CompileTest, RefusesABrokenRule) {
  EXPECT_THAT(CompileTraining(Job(DualPipeV(4, /*detach=*/false), 6)),
              FailsWith("needs at least 7 microbatches"));
}

TEST(CompileTest, CompilesForThousandsOfRanks) {
  const v1::JobSpec job =
      Job(DualPipeV(16, /*detach=*/true, {.data = 64, .tensor = 2, .expert = 64}), 120);
  ASSERT_OK_AND_ASSIGN(const auto programs, CompilePipeline(job, Purpose::kTraining));
  ASSERT_EQ(programs.size(), 16);
  EXPECT_EQ(programs[0].instructions(0).forward().stage(), 0);
  EXPECT_EQ(programs[15].instructions(1).forward().stage(), 15);
}

// Times the programs with unbuffered sends that take no time once both sides have posted them.
// A rank waits for a whole Transfer: at once if `blocking`, and otherwise, as the engine does,
// before its next Transfer and before a task that consumes one of its receives.
class TimedRun {
 public:
  TimedRun(const std::vector<v1::Program>& programs, const Timeline& ideal, bool blocking)
      : programs_(programs), ideal_(ideal), blocking_(blocking), ranks_(programs.size()) {}

  double Makespan() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
        while (Step(rank)) moved = true;
      }
    }
    double makespan = 0;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      EXPECT_EQ(ranks_[rank].next, programs_[rank].instructions_size());
      makespan = std::max(makespan, ranks_[rank].clock);
    }
    return makespan;
  }

 private:
  using Key = std::tuple<int /*stage*/, int /*microbatch*/, bool /*gradient*/>;

  struct Rank {
    int next = 0;
    int tasks = 0;
    double clock = 0;
    std::vector<Key> in_flight;
  };

  bool Step(int index) {
    Rank& rank = ranks_[index];
    if (rank.next == programs_[index].instructions_size()) return false;
    const v1::Instruction& step = programs_[index].instructions(rank.next);
    if (blocking_ || step.has_transfer() || Consumes(step, rank.in_flight)) {
      for (const Key& key : rank.in_flight) {
        if (posted_[key].size() < 2) return false;
        rank.clock = std::max(rank.clock, std::ranges::max(posted_[key]));
      }
      rank.in_flight.clear();
    }
    if (step.has_transfer()) {
      for (const auto* side : {&step.transfer().sends(), &step.transfer().receives()}) {
        for (const v1::Message& message : *side) {
          const v1::Work& work = message.consumer();
          rank.in_flight.emplace_back(work.stage(), work.microbatch(), message.gradient());
          posted_[rank.in_flight.back()].push_back(rank.clock);
        }
      }
    } else if (!step.has_reduce_gradients()) {
      const Interval& task = ideal_.ranks[index].tasks[rank.tasks++];
      rank.clock += task.end - task.start;
    }
    ++rank.next;
    return true;
  }

  static bool Consumes(const v1::Instruction& step, const std::vector<Key>& keys) {
    const auto among = [&](const v1::Work& work, bool gradient) {
      return std::ranges::count(keys, Key{work.stage(), work.microbatch(), gradient}) > 0;
    };
    return (step.has_forward() && among(step.forward(), false)) ||
           (step.has_backward() && among(step.backward(), true)) ||
           (step.has_input_gradient() && among(step.input_gradient(), true)) ||
           (step.has_pair() &&
            (among(step.pair().forward(), false) || among(step.pair().backward(), true)));
  }

  const std::vector<v1::Program>& programs_;
  const Timeline& ideal_;
  const bool blocking_;
  std::vector<Rank> ranks_;
  std::map<Key, std::vector<double>> posted_;
};

TEST(ProgramsTest, TransfersAddNothingToTheBubble) {
  for (const int ranks : {2, 3, 4, 5, 6, 7, 8, 11, 16}) {
    for (const v1::Parallelism& layout : EverySchedule(ranks, {}, /*chunks=*/2 + ranks % 3)) {
      for (const int microbatches :
           {1, ranks, 2 * ranks - 1, 2 * ranks, 3 * ranks + 1, 4 * ranks}) {
        if (microbatches < FewestMicrobatches(layout.schedule(), ranks)) continue;
        SCOPED_TRACE(Describe(layout, microbatches));
        const Timeline ideal = SimulateEvenly(layout, microbatches);
        ASSERT_OK_AND_ASSIGN(const auto programs,
                             BuildPrograms(Mesh(layout), TrainingOrders(layout, microbatches)));
        EXPECT_EQ(TimedRun(programs, ideal, /*blocking=*/false).Makespan(), ideal.makespan);
        // Interleaving joins the last rank to the first, and those two may never pause together.
        if (layout.schedule() == v1::SCHEDULE_INTERLEAVED) continue;
        EXPECT_EQ(TimedRun(programs, ideal, /*blocking=*/true).Makespan(), ideal.makespan);
      }
    }
  }
}

// Transfers are placed for the default costs, and no model has exactly those.
TEST(ProgramsTest, TransfersAddLittleAtOtherCosts) {
  for (const v1::Parallelism& layout : EverySchedule(8)) {
    const Mesh mesh(layout);
    Costs costs;
    for (int stage = 0; stage < mesh.stages(); ++stage) {
      const double size = 1 + 0.1 * (stage % 3);
      costs.stages.push_back({size, 2.4 * size, 0.8 * size, 2.9 * size});
    }
    const std::vector<Order> orders = TrainingOrders(layout, 32);
    ASSERT_OK_AND_ASSIGN(const Timeline ideal, Simulate(orders, costs));
    ASSERT_OK_AND_ASSIGN(const auto programs, BuildPrograms(mesh, orders));
    EXPECT_LE(TimedRun(programs, ideal, /*blocking=*/false).Makespan(), 1.03 * ideal.makespan)
        << layout.ShortDebugString();
  }
}

}  // namespace
}  // namespace baton::schedules
