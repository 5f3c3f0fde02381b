#include "checkpoint/history.h"

#include <thread>

#include "base/testing.h"
#include "checkpoint/manifest.h"

namespace baton::checkpoint {
namespace {

class Captured final : public WritableFile {
 public:
  absl::Status Append(std::string_view more) override {
    bytes += more;
    return absl::OkStatus();
  }
  absl::Status Sync() override { return absl::OkStatus(); }

  std::string bytes;
};

v1::MetricsHistory Steps(int first, int last) {
  v1::MetricsHistory steps;
  for (int number = first; number <= last; ++number) {
    v1::StepMetrics& step = *steps.add_steps();
    step.set_step(number);
    step.set_lm_loss(1.0 / number);
  }
  return steps;
}

void ExpectStepsUpTo(int last, const History& history) {
  Captured file;
  ASSERT_OK_AND_ASSIGN(const uint32_t checksum, history.WriteTo(file));
  EXPECT_TRUE(file.bytes == Steps(1, last).SerializeAsString());
  EXPECT_EQ(history.bytes(), std::ssize(file.bytes));
  EXPECT_EQ(checksum, Crc32c(file.bytes));
}

TEST(History, HoldsOnlyItsNewestStepsInMemory) {
  const testing::ScratchDirectory folder;
  const History history(Steps(1, 50'000), folder.path());
  EXPECT_LT(history.memory_bytes(), 16 << 10);
  EXPECT_THAT(*LocalFileSystem().List(folder.path()), ::testing::IsEmpty());
  ExpectStepsUpTo(50'000, history);
}

TEST(History, ASnapshotIsWrittenWhileMoreStepsAreAdded) {
  const testing::ScratchDirectory folder;
  History history(Steps(1, 10'000), folder.path());
  const std::jthread writer(
      [snapshot = history.Snapshot()] { ExpectStepsUpTo(10'000, *snapshot); });
  const v1::MetricsHistory more = Steps(10'001, 20'000);
  for (const v1::StepMetrics& step : more.steps()) history.Add(step);
  ExpectStepsUpTo(20'000, history);
}

TEST(History, LosesNothingWithoutAScratchFileAndUsesOneOnceItCan) {
  const testing::ScratchDirectory folder;
  History history(Steps(1, 10'000), folder.Path("later"));
  EXPECT_GT(history.memory_bytes(), 100'000);
  ExpectStepsUpTo(10'000, history);

  ASSERT_OK(LocalFileSystem().CreateDirectory(folder.Path("later")));
  const v1::MetricsHistory more = Steps(10'001, 30'000);
  for (const v1::StepMetrics& step : more.steps()) history.Add(step);
  EXPECT_LT(history.memory_bytes(), 16 << 10);
  ExpectStepsUpTo(30'000, history);
}

}  // namespace

}  // namespace baton::checkpoint
