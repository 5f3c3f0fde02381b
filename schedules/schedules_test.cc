#include <string>
#include <vector>

#include "base/testing.h"
#include "schedules/compile.h"
#include "schedules/deadlock.h"
#include "schedules/mesh.h"
#include "schedules/one_f_one_b.h"
#include "schedules/verifier.h"

namespace baton::schedules {
namespace {

using ::baton::testing::FailsWith;
using ::baton::testing::ParseProto;
using ::testing::ElementsAre;

Mesh MakeMesh(int data, int expert, int pipeline = 1) {
  return Mesh(ParseProto<v1::Parallelism>(
      absl::StrCat("tensor: 1 data: ", data, " expert: ", expert, " pipeline: ", pipeline)));
}

std::string ComputeOrder(const v1::Program& program) {
  std::string order;
  for (const v1::Instruction& step : program.instructions()) {
    if (step.has_forward()) absl::StrAppend(&order, "F", step.forward().microbatch(), " ");
    if (step.has_backward()) absl::StrAppend(&order, "B", step.backward().microbatch(), " ");
    if (step.has_reduce_gradients()) absl::StrAppend(&order, "R");
  }
  return order;
}

TEST(MeshTest, ExpertGroupsAreConsecutiveRanks) {
  const Mesh mesh = MakeMesh(/*data=*/4, /*expert=*/2, /*pipeline=*/2);
  EXPECT_EQ(mesh.size(), 8);
  EXPECT_THAT(mesh.Members(Group::kData, 5), ElementsAre(4, 5, 6, 7));
  EXPECT_THAT(mesh.Members(Group::kExpert, 5), ElementsAre(4, 5));
  EXPECT_THAT(mesh.Members(Group::kExpertData, 5), ElementsAre(5, 7));
  EXPECT_EQ(mesh.PipelinePeer(5, 0), 1);
}

TEST(CompileTest, EachRankAccumulatesItsShareOfTheBatch) {
  ASSERT_OK_AND_ASSIGN(const auto programs, CompileJob(ParseProto<v1::JobSpec>(R"pb(
                         training { global_batch_size: 12 micro_batch_size: 2 }
                         parallelism { data: 2 tensor: 1 pipeline: 1 expert: 2 }
                       )pb")));
  ASSERT_EQ(programs.size(), 2);
  EXPECT_EQ(ComputeOrder(programs[1]), "F0 B0 F1 B1 F2 B2 R");
}

TEST(OneFOneBTest, EarlierStagesWarmUpLonger) {
  const std::vector<v1::Program> programs = OneFOneB(3, 4);
  EXPECT_EQ(ComputeOrder(programs[0]), "F0 F1 F2 B0 F3 B1 B2 B3 R");
  EXPECT_EQ(ComputeOrder(programs[2]), "F0 B0 F1 B1 F2 B2 F3 B3 R");
}

TEST(VerifierTest, AcceptsOneFOneBOfEverySize) {
  for (int ranks = 1; ranks <= 8; ++ranks) {
    for (int microbatches = 1; microbatches <= 10; ++microbatches) {
      EXPECT_OK(VerifyPrograms(MakeMesh(4, 2, ranks), OneFOneB(ranks, microbatches), microbatches))
          << ranks << " ranks, " << microbatches << " microbatches";
    }
  }
}

TEST(VerifierTest, RejectsAnyInstructionDroppedOrRepeated) {
  const std::vector<v1::Program> whole = OneFOneB(3, 4);
  for (int rank = 0; rank < 3; ++rank) {
    for (int i = 0; i < whole[rank].instructions_size(); ++i) {
      std::vector<v1::Program> dropped = whole;
      dropped[rank].mutable_instructions()->DeleteSubrange(i, 1);
      EXPECT_FALSE(VerifyPrograms(MakeMesh(1, 1, 3), dropped, 4).ok()) << rank << " " << i;
      std::vector<v1::Program> repeated = whole;
      *repeated[rank].add_instructions() = whole[rank].instructions(i);
      EXPECT_FALSE(VerifyPrograms(MakeMesh(1, 1, 3), repeated, 4).ok()) << rank << " " << i;
    }
  }
}

TEST(VerifierTest, ReductionMustFollowDeferredWeightGradients) {
  std::vector programs = {ParseProto<v1::Program>(R"pb(
    instructions { forward {} }
    instructions { input_gradient {} }
    instructions { weight_gradient {} }
    instructions { reduce_gradients {} }
  )pb")};
  EXPECT_OK(VerifyPrograms(MakeMesh(2, 2), programs, 1));
  programs[0].mutable_instructions()->SwapElements(2, 3);
  EXPECT_THAT(VerifyPrograms(MakeMesh(2, 2), programs, 1),
              FailsWith("instruction 2: needs the weight gradient of stage 0 microbatch 0"));
}

TEST(VerifierTest, APairCannotDifferentiateItsOwnForward) {
  const std::vector programs = {ParseProto<v1::Program>(R"pb(
    instructions {
      pair {
        forward {}
        backward {}
      }
    }
    instructions { reduce_gradients {} }
  )pb")};
  EXPECT_THAT(VerifyPrograms(MakeMesh(1, 1), programs, 1), FailsWith("needs the forward"));
}

PeerExchange Send(int peer, const std::string& label) { return {{{peer, label}}, {}}; }
PeerExchange Receive(int peer, const std::string& label) { return {{}, {{peer, label}}}; }

TEST(DeadlockTest, CrossedSendsMustBeGrouped) {
  EXPECT_THAT(CheckForDeadlock(MakeMesh(2, 1),
                               {{Send(1, "a"), Receive(1, "b")}, {Send(0, "b"), Receive(0, "a")}}),
              FailsWith("deadlock: rank 0 waits at sending a to rank 1; rank 1 waits"));
  EXPECT_OK(CheckForDeadlock(
      MakeMesh(2, 1), {{PeerExchange{{{1, "a"}}, {{1, "b"}}}}, {Send(0, "b"), Receive(0, "a")}}));
}

TEST(DeadlockTest, MessagesPairByOrder) {
  EXPECT_THAT(CheckForDeadlock(MakeMesh(2, 1),
                               {{Send(1, "a"), Send(1, "b")}, {Receive(0, "b"), Receive(0, "a")}}),
              FailsWith("rank 0 sends a where rank 1 expects b"));
}

TEST(DeadlockTest, CommunicatorsNeedOneOrder) {
  const Collective dispatch{Group::kExpert, "dispatch"};
  const Collective reduce{Group::kData, "reduce"};
  EXPECT_OK(CheckForDeadlock(MakeMesh(2, 2), {{dispatch, reduce}, {dispatch, reduce}}));
  EXPECT_THAT(CheckForDeadlock(MakeMesh(2, 2), {{dispatch, reduce}, {reduce, dispatch}}),
              FailsWith("deadlock"));
  EXPECT_THAT(CheckForDeadlock(MakeMesh(2, 2), {{dispatch}, {}}), FailsWith("deadlock"));
  EXPECT_THAT(CheckForDeadlock(MakeMesh(2, 2), {{dispatch}, {Collective{Group::kExpert, "other"}}}),
              FailsWith("rank 1 issues other"));
}

}  // namespace
}  // namespace baton::schedules
