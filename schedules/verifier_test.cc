#include "schedules/verifier.h"

#include <algorithm>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "schedules/programs.h"
#include "schedules/requirements.h"
#include "schedules/testing.h"

namespace baton::schedules {
namespace {

using ::baton::testing::FailsWith;
using ::baton::testing::ParseProto;
using Programs = std::vector<v1::Program>;

Programs Training(const v1::Parallelism& layout, int microbatches) {
  return BuildPrograms(Mesh(layout), TrainingOrders(layout, microbatches)).value();
}

Programs Evaluation(const v1::Parallelism& layout, int microbatches) {
  return BuildPrograms(Mesh(layout), EvaluationOrders(layout, microbatches)).value();
}

TEST(PropertyTest, EverySmallScheduleVerifies) {
  for (int ranks = 1; ranks <= 6; ++ranks) {
    for (const v1::Parallelism& layout : EverySchedule(ranks, {}, /*chunks=*/3)) {
      for (int count = FewestMicrobatches(layout.schedule(), ranks); count <= 19; ++count) {
        SCOPED_TRACE(Describe(layout, count));
        EXPECT_OK(VerifyPrograms(Mesh(layout), Training(layout, count), count));
        EXPECT_OK(
            VerifyPrograms(Mesh(layout), Evaluation(layout, count), count, Purpose::kEvaluation));
      }
    }
  }
}

TEST(PropertyTest, EveryScheduleVerifiesOnTheWholeMeshUpTo32Ranks) {
  constexpr Axes kAxes[] = {{1, 1, 1}, {2, 1, 2}, {1, 2, 2}, {2, 2, 2}, {3, 1, 3}, {3, 2, 2}};
  std::mt19937 random(20240229);  // NOLINT(bugprone-random-generator-seed)
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  for (int ranks = 2; ranks <= 32; ++ranks) {
    const Axes axes = kAxes[below(std::size(kAxes))];
    for (const v1::Parallelism& layout : EverySchedule(ranks, axes, /*chunks=*/2 + below(3))) {
      const int count = FewestMicrobatches(layout.schedule(), ranks) + below(3 * ranks);
      SCOPED_TRACE(Describe(layout, count));
      EXPECT_OK(VerifyPrograms(Mesh(layout), Training(layout, count), count));
      EXPECT_OK(
          VerifyPrograms(Mesh(layout), Evaluation(layout, count), count, Purpose::kEvaluation));
    }
  }
}

// Breaks instruction `index` of a program, or returns false if it is not of the right kind.
using Damage = std::function<bool(v1::Program&, int index)>;

void Insert(v1::Program& program, int index, v1::Instruction instruction) {
  *program.add_instructions() = std::move(instruction);
  for (int i = program.instructions_size() - 1; i > index; --i) {
    program.mutable_instructions()->SwapElements(i, i - 1);
  }
}

v1::Work* ComputedWork(v1::Instruction& step) {
  if (step.has_forward()) return step.mutable_forward();
  if (step.has_backward()) return step.mutable_backward();
  if (step.has_input_gradient()) return step.mutable_input_gradient();
  if (step.has_weight_gradient()) return step.mutable_weight_gradient();
  return step.has_pair() ? step.mutable_pair()->mutable_backward() : nullptr;
}

Damage OnWork(const std::function<void(v1::Work&)>& change) {
  return [change](v1::Program& program, int index) {
    v1::Work* work = ComputedWork(*program.mutable_instructions(index));
    if (work != nullptr) change(*work);
    return work != nullptr;
  };
}

Damage OnMessage(const std::function<void(v1::Message&)>& change) {
  return [change](v1::Program& program, int index) {
    if (!program.instructions(index).has_transfer()) return false;
    v1::Transfer& transfer = *program.mutable_instructions(index)->mutable_transfer();
    change(transfer.sends().empty() ? *transfer.mutable_receives(0) : *transfer.mutable_sends(0));
    return true;
  };
}

std::vector<std::pair<std::string, Damage>> EveryDamage() {
  return {
      {"dropped",
       [](v1::Program& program, int index) {
         program.mutable_instructions()->DeleteSubrange(index, 1);
         return true;
       }},
      {"repeated",
       [](v1::Program& program, int index) {
         Insert(program, index, program.instructions(index));
         return true;
       }},
      {"swapped with the send of its result",
       [](v1::Program& program, int index) {
         const v1::Instruction& step = program.instructions(index);
         if (!step.has_forward()) return false;
         for (const v1::Message& send : program.instructions(index + 1).transfer().sends()) {
           if (!send.gradient() && send.consumer().stage() == step.forward().stage() + 1 &&
               send.consumer().microbatch() == step.forward().microbatch()) {
             program.mutable_instructions()->SwapElements(index, index + 1);
             return true;
           }
         }
         return false;
       }},
      {"swapped with the end",
       [](v1::Program& program, int index) {
         program.mutable_instructions()->SwapElements(index, program.instructions_size() - 1);
         return index != program.instructions_size() - 1;
       }},
      {"another microbatch", OnWork([](v1::Work& w) { w.set_microbatch(w.microbatch() + 1); })},
      {"another stage", OnWork([](v1::Work& w) { w.set_stage(w.stage() + 1); })},
      {"an early or missing reduce", OnWork([](v1::Work& w) { w.set_reduce(!w.reduce()); })},
      {"another peer", OnMessage([](v1::Message& m) { m.set_peer(m.peer() + 1); })},
      {"another direction", OnMessage([](v1::Message& m) { m.set_gradient(!m.gradient()); })},
      {"another consumer", OnMessage([](v1::Message& m) {
         m.mutable_consumer()->set_microbatch(m.consumer().microbatch() + 1);
       })},
  };
}

TEST(PropertyTest, DamageToAnyInstructionIsRejected) {
  for (const v1::Parallelism& layout : EverySchedule(3)) {
    const Programs whole = Training(layout, 6);
    for (const auto& [name, damage] : EveryDamage()) {
      int tried = 0;
      for (int rank = 0; rank < 3; ++rank) {
        for (int index = 0; index < whole[rank].instructions_size(); ++index) {
          Programs broken = whole;
          if (!damage(broken[rank], index)) continue;
          ++tried;
          EXPECT_FALSE(VerifyPrograms(Mesh(layout), broken, 6).ok())
              << name << ": instruction " << index << " of rank " << rank << " in "
              << layout.ShortDebugString();
        }
      }
      EXPECT_GT(tried, 0) << name;
    }
  }
}

TEST(PropertyTest, RandomDamageIsRejectedUpTo32Ranks) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  const auto damages = EveryDamage();
  for (int ranks = 2; ranks <= 32; ++ranks) {
    for (const v1::Parallelism& layout : EverySchedule(ranks, {.data = 2, .expert = 2})) {
      Programs programs = Training(layout, 2 * ranks);
      v1::Program& program = programs[random() % ranks];
      while (!damages[random() % damages.size()].second(program,
                                                        random() % program.instructions_size())) {
      }
      EXPECT_FALSE(VerifyPrograms(Mesh(layout), programs, 2 * ranks).ok())
          << layout.ShortDebugString();
    }
  }
}

// Every rank still holds all that it needs, so only the order of communication is at fault.
TEST(PropertyTest, UngroupedTransfersDeadlock) {
  for (const int ranks : {3, 4, 8}) {
    for (const v1::Parallelism& layout : EverySchedule(ranks)) {
      Programs programs = Training(layout, 4 * ranks);
      for (v1::Program& program : programs) {
        for (int i = 0; i < program.instructions_size(); ++i) {
          const v1::Transfer& transfer = program.instructions(i).transfer();
          if (transfer.sends().empty() || transfer.receives().empty()) continue;
          v1::Instruction receives;
          receives.mutable_transfer()->mutable_receives()->Swap(
              program.mutable_instructions(i)->mutable_transfer()->mutable_receives());
          Insert(program, i + 1, receives);
        }
      }
      EXPECT_THAT(VerifyPrograms(Mesh(layout), programs, 4 * ranks), FailsWith("deadlock"))
          << layout.ShortDebugString();
    }
  }
}

// Compilation proves a small mesh in place of a large one.
TEST(PropertyTest, TheVerdictOnASwapDoesNotDependOnTheOtherAxes) {
  const std::vector small = EverySchedule(3, {.data = 2, .tensor = 2, .expert = 2});
  const std::vector large = EverySchedule(3, {.data = 3, .tensor = 4, .expert = 6});
  int deadlocks = 0;
  for (size_t kind = 0; kind < small.size(); ++kind) {
    const Programs whole = Training(small[kind], 6);
    for (int index = 1; index < whole[1].instructions_size(); ++index) {
      for (int other = std::max(0, index - 2); other < index; ++other) {
        Programs swapped = whole;
        swapped[1].mutable_instructions()->SwapElements(other, index);
        const absl::Status verdict = VerifyPrograms(Mesh(small[kind]), swapped, 6);
        EXPECT_EQ(verdict.ok(), VerifyPrograms(Mesh(large[kind]), swapped, 6).ok());
        deadlocks += verdict.message().starts_with("deadlock") ? 1 : 0;
      }
    }
  }
  EXPECT_GT(deadlocks, 0);
}

// One rank's instructions, in protobuf's text format.
absl::Status VerifyAlone(const std::vector<std::string_view>& instructions, int microbatches = 1,
                         Purpose purpose = Purpose::kTraining) {
  Programs programs(1);
  for (const std::string_view text : instructions) {
    *programs[0].add_instructions() = ParseProto<v1::Instruction>(text);
  }
  return VerifyPrograms(Mesh(Layout(v1::SCHEDULE_1F1B, 1)), programs, microbatches, purpose);
}

TEST(VerifierTest, ReductionStartsWithTheDeferredWeightGradient) {
  EXPECT_OK(VerifyAlone({"forward {}", "input_gradient {}", "weight_gradient {reduce: true}",
                         "reduce_gradients {}"}));
  EXPECT_THAT(VerifyAlone({"forward {}", "input_gradient {reduce: true}"}),
              FailsWith("instruction 1: reduces stage 0 but is not its last weight gradient"));
  EXPECT_THAT(VerifyAlone({"forward {}", "backward {}"}),
              FailsWith("completes stage 0 but does not reduce it"));
  EXPECT_THAT(VerifyAlone({"forward {}", "backward {reduce: true}"}),
              FailsWith("does not end with reduce_gradients"));
}

TEST(VerifierTest, WeightGradientsAreFirstInFirstOut) {
  EXPECT_THAT(VerifyAlone({"forward {}", "input_gradient {}", "forward {microbatch: 1}",
                           "input_gradient {microbatch: 1}", "weight_gradient {microbatch: 1}"},
                          2),
              FailsWith("overtakes the deferred work of stage 0 microbatch 0"));
}

TEST(VerifierTest, APairCannotDifferentiateItsOwnForward) {
  EXPECT_THAT(VerifyAlone({"pair {forward {} backward {reduce: true}}"}),
              FailsWith("needs the forward"));
}

TEST(VerifierTest, EvaluationIsEveryForwardAndNothingElse) {
  EXPECT_OK(VerifyAlone({"forward {}"}, 1, Purpose::kEvaluation));
  EXPECT_THAT(VerifyAlone({"forward {}"}, 2, Purpose::kEvaluation),
              FailsWith("never uses the input of stage 0 microbatch 1"));
  EXPECT_THAT(VerifyAlone({"forward {}", "backward {reduce: true}"}, 1, Purpose::kEvaluation),
              FailsWith("neither a forward nor a transfer"));
}

TEST(VerifierTest, StagesLieWhereTheMeshSays) {
  const Mesh folded(DualPipeV(2, /*detach=*/false));
  EXPECT_THAT(VerifyPrograms(folded, Training(Interleaved(2, 2), 4), 4),
              FailsWith("stage 2 is on pipeline rank 1, not 0"));
  EXPECT_THAT(VerifyPrograms(folded, Programs(3), 4), FailsWith("3 programs for 2 pipeline ranks"));
}

TEST(VerifierTest, AMessageArrivesOnce) {
  const v1::Parallelism layout = Layout(v1::SCHEDULE_1F1B, 2);
  Programs programs = Training(layout, 1);
  Insert(programs[1], 0, programs[1].instructions(0));
  EXPECT_THAT(VerifyPrograms(Mesh(layout), programs, 1),
              FailsWith("receives the input of stage 1 microbatch 0 twice"));
}

}  // namespace
}  // namespace baton::schedules
