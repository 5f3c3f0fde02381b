#include "cli/metrics_file.h"

#include <algorithm>

#include "base/file_system.h"
#include "base/testing.h"

namespace baton::cli {
namespace {

TEST(MetricsFileTest, ReplacesWhatItHeldAndDropsTheStepsThatWereUndone) {
  const testing::ScratchDirectory folder;
  const std::string path = folder.Write("metrics", "older\n");
  const auto contents = [&] { return LocalFileSystem().ReadAll(path).value(); };
  const auto append = [](MetricsFile& file, const std::string& steps) {
    ASSERT_OK(file.Append(testing::ParseProto<v1::MetricsHistory>(steps).steps()));
  };
  ASSERT_OK_AND_ASSIGN(const auto file, MetricsFile::Open(path));
  ASSERT_OK(file->DropAfter(0));
  EXPECT_EQ(contents(), "older\n");

  append(*file, "steps { step: 8 } steps { step: 9 }");
  const std::string kept = contents();
  EXPECT_TRUE(kept.starts_with(R"({"step":8,)"));
  append(*file, "steps { step: 10 } steps { step: 11 }");
  ASSERT_OK(file->DropAfter(11));
  EXPECT_EQ(std::ranges::count(contents(), '\n'), 4);
  ASSERT_OK(file->DropAfter(9));
  EXPECT_EQ(contents(), kept);
}

}  // namespace

}  // namespace baton::cli
