#include "base/file_system.h"

#include <sys/stat.h>

#include "base/file_faults.h"
#include "base/testing.h"

namespace baton::testing {
namespace {

using ::testing::ElementsAre;

class FileSystemTest : public ::testing::Test {
 protected:
  ScratchDirectory scratch_;
  FileSystem& files_ = LocalFileSystem();
};

TEST_F(FileSystemTest, WritesReadsAndLists) {
  ASSERT_OK(files_.CreateDirectories(scratch_.Path("a/b/")));
  ASSERT_OK(files_.WriteAll(scratch_.Path("a/z"), "hello"));
  ASSERT_OK_AND_ASSIGN(const auto names, files_.List(scratch_.Path("a")));
  EXPECT_THAT(names, ElementsAre("b", "z"));

  ASSERT_OK_AND_ASSIGN(const auto file, files_.Open(scratch_.Path("a/z")));
  std::string part(3, ' ');
  ASSERT_OK(file->Read(1, 3, part.data()));
  EXPECT_EQ(part, "ell");
  EXPECT_THAT(file->Read(3, 3, part.data()), FailsWith("a/z is cut short"));
}

TEST_F(FileSystemTest, ReplacesNothing) {
  const std::string path = scratch_.Write("kept", "old");
  EXPECT_TRUE(absl::IsAlreadyExists(files_.WriteAll(path, "new")));
  EXPECT_THAT(files_.CreateDirectories(path + "/below"), FailsWith("kept is a file"));
  EXPECT_EQ(*files_.ReadAll(path), "old");
}

TEST_F(FileSystemTest, ErrorsNameThePath) {
  const std::string missing = scratch_.Path("missing");
  EXPECT_TRUE(absl::IsNotFound(files_.Stat(missing).status()));
  EXPECT_THAT(files_.ReadAll(missing), FailsWith(missing));
  EXPECT_THAT(files_.List(missing), FailsWith(missing));
}

TEST_F(FileSystemTest, RefusesAPipeWithoutWaiting) {
  ASSERT_EQ(mkfifo(scratch_.Path("pipe").c_str(), 0600), 0);
  EXPECT_THAT(files_.Open(scratch_.Path("pipe")), FailsWith("pipe is not a regular file"));
}

TEST_F(FileSystemTest, SharedLocksExcludeOnlyAnExclusiveOne) {
  const std::string path = scratch_.Write("lock", "");
  ASSERT_OK_AND_ASSIGN(auto shared, files_.TryLock(path, LockMode::kShared));
  EXPECT_NE(*files_.TryLock(path, LockMode::kShared), nullptr);
  EXPECT_EQ(*files_.TryLock(path, LockMode::kExclusive), nullptr);
  shared.reset();
  EXPECT_NE(*files_.TryLock(path, LockMode::kExclusive), nullptr);
}

TEST_F(FileSystemTest, APowerCutKeepsOnlyWhatWasSynced) {
  FaultyFileSystem faulty;
  ASSERT_OK_AND_ASSIGN(const auto file, faulty.Create(scratch_.Path("named")));
  ASSERT_OK(file->Append("synced"));
  ASSERT_OK(file->Sync());
  ASSERT_OK(file->Append(" and not"));
  ASSERT_OK(faulty.SyncDirectory(scratch_.path()));
  ASSERT_OK(faulty.WriteAll(scratch_.Path("unnamed"), "synced"));
  faulty.DropUnsyncedData();
  faulty.DropUnsyncedNames();
  EXPECT_EQ(*files_.ReadAll(scratch_.Path("named")), "synced");
  EXPECT_FALSE(files_.Exists(scratch_.Path("unnamed")));
}

}  // namespace
}  // namespace baton::testing
