#include "checkpoint/claim.h"

#include <filesystem>
#include <latch>
#include <thread>

#include "base/file_faults.h"
#include "checkpoint/pin.h"
#include "checkpoint/testing.h"

namespace baton::checkpoint {
namespace {

using ::baton::testing::FailsWith;
using ::testing::ElementsAre;
using ::testing::Pair;

class ClaimTest : public ::testing::Test {
 protected:
  absl::Status SaveAndPrune(DirectoryClaim& claim, int64_t step, int keep,
                            FileSystem& files = LocalFileSystem()) {
    RETURN_IF_ERROR(Save({out_, claim.attempt(), step}, {}, files));
    return claim.Prune({.keep = keep});
  }

  std::vector<std::pair<int, int64_t>> Checkpoints() {
    const Saves saves = *ListSaves(out_, LocalFileSystem());
    std::vector<std::pair<int, int64_t>> whole;
    whole.reserve(saves.whole.size());
    for (const CheckpointId& id : saves.whole) whole.emplace_back(id.attempt, id.step);
    return whole;
  }

  std::vector<std::string> List(const std::string& below = "") {
    return *LocalFileSystem().List(JoinPath(out_, below));
  }

  testing::ScratchDirectory scratch_;
  const std::string out_ = scratch_.Path("out");
};

TEST_F(ClaimTest, TheLatestIsTheHighestAttemptAndStepWithAManifest) {
  EXPECT_EQ(*FindLatest(out_), std::nullopt);
  for (const std::string folder :
       {"attempt-9999/step-00000900", "attempt-10000/step-99999999", "attempt-10000/step-100000000",
        "attempt-10000/step-200000000.copy", "attempt-20000 (copy)/step-00000001"}) {
    scratch_.Write("out/" + folder + "/manifest.json", "");
  }
  scratch_.Write("out/attempt-10001/step-00000001/manifest.json.partial", "");
  EXPECT_EQ(*FindLatest(out_), out_ + "/attempt-10000/step-100000000");
  EXPECT_THAT(Reader::Open(out_), FailsWith("step-100000000/manifest.json is damaged"));
  EXPECT_EQ(*FindCheckpoint(out_ + "/attempt-9999/step-00000900"),
            out_ + "/attempt-9999/step-00000900");
}

TEST_F(ClaimTest, OneLiveJobOwnsADirectory) {
  EXPECT_FALSE(FindOwner(out_)->has_value());
  ASSERT_OK_AND_ASSIGN(auto first, Claim(out_, "a", "job one"));
  EXPECT_EQ(first->attempt(), 1);
  EXPECT_EQ((*FindOwner(out_))->job_id(), "a");
  EXPECT_THAT(Claim(out_, "b", "job two"), FailsWith(out_ + " is in use by job one"));
  ASSERT_OK(SaveAndPrune(*first, 5, 1));
  first.reset();
  EXPECT_FALSE(FindOwner(out_)->has_value());
  EXPECT_THAT(List("attempt-0001"), ElementsAre("step-00000005"));
  EXPECT_EQ((*Claim(out_, "b", "job two"))->attempt(), 2);
}

TEST_F(ClaimTest, OfSimultaneousJobsExactlyOneWins) {
  for (int round = 0; round < 10; ++round) {
    std::vector<absl::StatusOr<std::unique_ptr<DirectoryClaim>>> claims(4);
    std::latch start(4);
    std::vector<std::jthread> threads(4);
    for (int job = 0; job < 4; ++job) {
      threads[job] = std::jthread([&, job] {
        start.arrive_and_wait();
        claims[job] = Claim(out_, absl::StrCat(job), "a rival");
      });
    }
    threads.clear();
    EXPECT_THAT(claims, ::testing::Contains(FailsWith("in use by a rival")).Times(3));
    EXPECT_EQ(std::ranges::count_if(claims, [](const auto& claim) { return claim.ok(); }), 1);
  }
}

TEST_F(ClaimTest, AFrozenAttemptCannotHarmItsSuccessor) {
  ASSERT_OK_AND_ASSIGN(auto frozen, Claim(out_, "a", "old"));
  ASSERT_OK(SaveAndPrune(*frozen, 10, 1));
  EXPECT_OK(frozen->CheckCurrent());
  ASSERT_OK_AND_ASSIGN(const auto successor, Claim(out_, "a", "new"));
  EXPECT_THAT(frozen->CheckCurrent(), FailsWith("a later attempt has taken over"));
  EXPECT_OK(successor->CheckCurrent());
  EXPECT_EQ((*FindOwner(out_))->description(), "new");
  ASSERT_OK(SaveAndPrune(*successor, 20, 1));
  ASSERT_OK(WriteRanks({out_, 2, 30}, {}));

  ASSERT_OK(SaveAndPrune(*frozen, 40, 1));
  frozen.reset();
  EXPECT_EQ(*FindLatest(out_), (CheckpointId{out_, 2, 20}).Path());
  EXPECT_THAT(List("attempt-0002"), ElementsAre("owner.json", "step-00000020", "step-00000030"));
}

TEST_F(ClaimTest, ALateStarterCannotTakeOverFromItsSuccessor) {
  ASSERT_OK_AND_ASSIGN(const auto successor, Claim(out_, "a", "new", LocalFileSystem(), 2));
  EXPECT_THAT(Claim(out_, "a", "old", LocalFileSystem(), 1), FailsWith("is in use by new"));
  EXPECT_OK(successor->CheckCurrent());
}

TEST_F(ClaimTest, AnAttemptThatSavedNothingLeavesNothing) {
  ASSERT_OK_AND_ASSIGN(auto claim, Claim(out_, "a", "job"));
  ASSERT_OK(WriteRanks({out_, 1, 5}, {2, 2}));
  claim.reset();
  EXPECT_THAT(WriteRanks({out_, 1, 6}, {}), FailsWith("cannot create"));
  EXPECT_FALSE(std::filesystem::exists(out_));
}

TEST_F(ClaimTest, KeepsTheNewestAcrossAttempts) {
  ASSERT_OK_AND_ASSIGN(auto claim, Claim(out_, "a", "job"));
  for (const int step : {1, 2, 3}) ASSERT_OK(SaveAndPrune(*claim, step, 0));
  claim.reset();
  ASSERT_OK_AND_ASSIGN(claim, Claim(out_, "b", "job"));
  ASSERT_OK(claim->Prune({.keep = 1}));
  EXPECT_THAT(Checkpoints(), ElementsAre(Pair(1, 1), Pair(1, 2), Pair(1, 3)));
  ASSERT_OK(SaveAndPrune(*claim, 4, 2));
  EXPECT_THAT(Checkpoints(), ElementsAre(Pair(1, 3), Pair(2, 4)));
  ASSERT_OK(WriteRanks({out_, 2, 5}, {}));
  ASSERT_OK(SaveAndPrune(*claim, 6, 2));
  EXPECT_THAT(List(), ElementsAre("attempt-0002"));
  EXPECT_THAT(List("attempt-0002"), ElementsAre("owner.json", "step-00000004", "step-00000006"));
}

TEST_F(ClaimTest, KeepsPinsAndEveryNthStep) {
  ASSERT_OK_AND_ASSIGN(const auto claim, Claim(out_, "a", "job"));
  const std::string second = CheckpointId{out_, 1, 2}.Path();
  EXPECT_TRUE(absl::IsNotFound(Pin(second)));
  for (int step = 1; step <= 7; ++step) {
    ASSERT_OK(Save({out_, 1, step}));
    if (step == 2 || step == 3) {
      ASSERT_OK(Pin(second));
    }
    ASSERT_OK(claim->Prune({.keep = 1, .keep_every = 3}));
  }
  EXPECT_THAT(Checkpoints(), ElementsAre(Pair(1, 2), Pair(1, 3), Pair(1, 6), Pair(1, 7)));
  ASSERT_OK(Unpin(second));
  ASSERT_OK(claim->Prune({.keep = 1, .keep_every = 3}));
  EXPECT_THAT(List("attempt-0001"),
              ElementsAre("owner.json", "step-00000003", "step-00000006", "step-00000007"));
}

TEST_F(ClaimTest, NeitherDamagedNorAbandonedCheckpointsPushOutGoodOnes) {
  ASSERT_OK_AND_ASSIGN(auto claim, Claim(out_, "a", "job"));
  for (const int step : {1, 2, 3, 9}) ASSERT_OK(SaveAndPrune(*claim, step, 0));
  ASSERT_OK_AND_ASSIGN(claim, Claim(out_, "a", "job"));
  const Retention retention = {.keep = 2, .damaged = {CheckpointId{out_, 1, 3}.Path()}};
  ASSERT_OK(Save({out_, 2, 4}));
  ASSERT_OK(claim->Prune(retention));
  EXPECT_THAT(Checkpoints(), ElementsAre(Pair(1, 2), Pair(2, 4)));
  ASSERT_OK(Save({out_, 2, 5}));
  ASSERT_OK(claim->Prune(retention));
  EXPECT_THAT(Checkpoints(), ElementsAre(Pair(2, 4), Pair(2, 5)));
}

TEST_F(ClaimTest, ARollbackKeepsDistinctStepsAndNoMoreThanKeep) {
  ASSERT_OK_AND_ASSIGN(auto claim, Claim(out_, "a", "job"));
  for (const int step : {1, 2}) ASSERT_OK(SaveAndPrune(*claim, step, 2));
  ASSERT_OK_AND_ASSIGN(claim, Claim(out_, "a", "job"));
  ASSERT_OK(SaveAndPrune(*claim, 2, 2));
  EXPECT_THAT(Checkpoints(), ElementsAre(Pair(1, 1), Pair(2, 2)));
  ASSERT_OK_AND_ASSIGN(claim, Claim(out_, "a", "job"));
  ASSERT_OK(SaveAndPrune(*claim, 1, 2));
  EXPECT_THAT(Checkpoints(), ElementsAre(Pair(2, 2), Pair(3, 1)));
}

TEST_F(ClaimTest, AnAbandonedCheckpointStaysSoAfterTheRollbacksOwnIsPruned) {
  const Retention retention = {.keep = 1, .keep_every = 4};
  const CheckpointId pinned = {out_, 1, 5};
  ASSERT_OK_AND_ASSIGN(auto claim, Claim(out_, "a", "job"));
  for (const int step : {1, 2, 4, 5}) ASSERT_OK(Save({out_, 1, step}));
  ASSERT_OK(Pin(CheckpointId{out_, 1, 1}.Path()));
  ASSERT_OK(Pin(pinned.Path()));
  ASSERT_OK_AND_ASSIGN(claim, Claim(out_, "a", "job"));
  for (const int step : {2, 6}) {
    ASSERT_OK(Save({out_, 2, step}));
    ASSERT_OK(claim->Prune(retention));
  }
  EXPECT_THAT(Checkpoints(), ElementsAre(Pair(1, 1), Pair(1, 4), Pair(1, 5), Pair(2, 6)));
  EXPECT_THAT(Lineage(*ListSaves(out_, LocalFileSystem())),
              ElementsAre(CheckpointId{out_, 2, 6}, CheckpointId{out_, 1, 1}));

  ASSERT_OK(Unpin(pinned.Path()));
  ASSERT_OK(claim->Prune(retention));
  EXPECT_THAT(List("attempt-0001"), ElementsAre("step-00000001", "step-00000004"));
}

TEST_F(ClaimTest, ADiscardedStepCanBeSavedAgain) {
  ASSERT_OK_AND_ASSIGN(const auto claim, Claim(out_, "a", "job"));
  ASSERT_OK(WriteRanks({out_, 1, 5}, {2, 2}));
  ASSERT_OK(claim->Discard(5));
  EXPECT_THAT(List("attempt-0001"), ElementsAre("owner.json"));
  EXPECT_OK(Save({out_, 1, 5}));
}

TEST_F(ClaimTest, SparesACheckpointThatIsBeingRead) {
  ASSERT_OK_AND_ASSIGN(const auto claim, Claim(out_, "a", "job"));
  ASSERT_OK(SaveAndPrune(*claim, 1, 1));
  ASSERT_OK_AND_ASSIGN(auto reader, Reader::Open(out_));
  ASSERT_OK(SaveAndPrune(*claim, 2, 1));
  EXPECT_OK(LoadAndCompare(reader->path()));
  reader.reset();
  ASSERT_OK(SaveAndPrune(*claim, 3, 1));
  EXPECT_THAT(Checkpoints(), ElementsAre(Pair(1, 3)));
}

TEST_F(ClaimTest, SparesForeignFilesAndLinkedFolders) {
  const CheckpointId elsewhere = {scratch_.Path("other"), 1, 1};
  ASSERT_OK_AND_ASSIGN(const auto other, Claim(elsewhere.directory, "z", "job"));
  ASSERT_OK(Save(elsewhere));
  std::filesystem::create_directories(out_ + "/attempt-0001");
  std::filesystem::create_symlink(elsewhere.Path(), out_ + "/attempt-0001/step-00000001");

  ASSERT_OK_AND_ASSIGN(const auto claim, Claim(out_, "a", "job"));
  ASSERT_OK(SaveAndPrune(*claim, 2, 1));
  scratch_.Write("out/attempt-0002/step-00000002/model-00001-of-00002.safetensors", "mine");
  ASSERT_OK(SaveAndPrune(*claim, 3, 1));
  EXPECT_THAT(List("attempt-0002/step-00000002"), ElementsAre("model-00001-of-00002.safetensors"));
  EXPECT_OK(LoadAndCompare(elsewhere.Path()));
}

TEST_F(ClaimTest, WithKeepOneAKillAtAnyPointLeavesAWholeCheckpoint) {
  for (const bool names_survive : {true, false}) {
    bool died = true;
    for (int changes = 0; died; ++changes) {
      SCOPED_TRACE(absl::StrCat("killed after ", changes, " changes"));
      std::filesystem::remove_all(out_);
      testing::FaultyFileSystem files;
      ASSERT_OK_AND_ASSIGN(auto claim, Claim(out_, "a", "job", files));
      ASSERT_OK(SaveAndPrune(*claim, 1, 1, files));

      files.DieAfter(changes);
      const bool committed = Save({out_, 1, 2}, {}, files).ok();
      if (committed) claim->Prune({.keep = 1}).IgnoreError();
      died = files.died();
      files.DieAfter(0);
      claim.reset();
      files.DropUnsyncedData();
      if (!names_survive) files.DropUnsyncedNames();

      const auto survivors = Checkpoints();
      ASSERT_FALSE(survivors.empty());
      ASSERT_GE(survivors.back().second, committed ? 2 : 1);
      for (const auto& [attempt, step] : survivors) {
        ASSERT_OK(LoadAndCompare(CheckpointId{out_, attempt, step}.Path()));
      }

      // The next job is not locked out, and clears the litter.
      testing::FaultyFileSystem restarted;
      ASSERT_OK_AND_ASSIGN(const auto next, Claim(out_, "b", "job", restarted));
      ASSERT_OK(SaveAndPrune(*next, 3, 1, restarted));
      ASSERT_THAT(List(), ElementsAre("attempt-0002"));
    }
  }
}

}  // namespace
}  // namespace baton::checkpoint
