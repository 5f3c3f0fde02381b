#include "checkpoint/resume_points.h"

#include <filesystem>

#include "checkpoint/claim.h"
#include "checkpoint/testing.h"

namespace baton::checkpoint {
namespace {

using ::baton::testing::FailsWith;
using ::testing::HasSubstr;

class ResumePointsTest : public ::testing::Test {
 protected:
  ResumePointsTest() {
    settings_.set_directory(scratch_.Path("out"));
    settings_.set_load_optimizer(true);
    settings_.set_load_schedule(true);
  }

  void SaveAttempt(std::initializer_list<int64_t> steps) {
    ASSERT_OK_AND_ASSIGN(const auto claim, Claim(settings_.directory(), "a", "job"));
    for (const int64_t step : steps) {
      const CheckpointId id = {settings_.directory(), claim->attempt(), step};
      v1::CheckpointManifest manifest = TinyManifest(step);
      *manifest.mutable_job()->mutable_checkpoint() = settings_;
      ASSERT_OK(Commit(id, manifest, *WriteRanks(id, {}), {}));
    }
  }

  std::string Folder(int attempt, int64_t step) const {
    return CheckpointId{settings_.directory(), attempt, step}.Path();
  }

  testing::ScratchDirectory scratch_;
  v1::Checkpointing settings_;
};

TEST_F(ResumePointsTest, AnEmptyDirectoryHasNone) {
  ASSERT_OK_AND_ASSIGN(auto points, ResumePoints::List(settings_));
  EXPECT_EQ(*points.Next(), nullptr);
  EXPECT_THAT(points.KeepOnly(3), FailsWith("holds no checkpoint of step 3"));
}

TEST_F(ResumePointsTest, PassesOverDamagedAndAbandonedCheckpoints) {
  SaveAttempt({1, 2, 9});
  SaveAttempt({3, 4});
  std::filesystem::resize_file(Folder(2, 4) + "/manifest.json", 100);
  std::filesystem::resize_file(Folder(2, 3) + "/" + ModelFile(0), 100);
  ASSERT_OK_AND_ASSIGN(auto points, ResumePoints::List(settings_));
  EXPECT_EQ((*points.Next())->path(), Folder(1, 2));
  ASSERT_EQ(points.damaged().size(), 2);
  EXPECT_THAT(points.damaged()[1].reason, HasSubstr(ModelFile(0) + " is damaged"));

  points.Reject(absl::DataLossError("a flipped bit"));
  EXPECT_EQ((*points.Next())->path(), Folder(1, 1));
  points.Reject(absl::DataLossError("another"));
  EXPECT_THAT(points.Next(), FailsWith("a flipped bit\nanother\nno whole checkpoint is left"));
}

TEST_F(ResumePointsTest, DoesNotPassOverANewerFormat) {
  SaveAttempt({1, 2});
  scratch_.Write("out/attempt-0001/step-00000002/manifest.json", R"({"format_version": 99})");
  EXPECT_THAT(ResumePoints::List(settings_)->Next(), FailsWith("use a newer Baton"));
}

TEST_F(ResumePointsTest, LeavesStateOutOnlyOnce) {
  SaveAttempt({1});
  settings_.set_load_optimizer(false);
  settings_.set_load_schedule(false);
  SaveAttempt({2});
  EXPECT_TRUE(LeavesOutOptimizer(settings_, **Reader::Open(Folder(1, 1))));
  EXPECT_TRUE(LeavesOutSchedule(settings_, **Reader::Open(Folder(1, 1))));
  EXPECT_FALSE(LeavesOutOptimizer(settings_, **Reader::Open(Folder(2, 2))));
  EXPECT_FALSE(LeavesOutSchedule(settings_, **Reader::Open(Folder(2, 2))));

  std::filesystem::remove(Folder(2, 2) + "/" + OptimizerFile(0));
  EXPECT_EQ((*ResumePoints::List(settings_)->Next())->path(), Folder(2, 2));
}

}  // namespace
}  // namespace baton::checkpoint
