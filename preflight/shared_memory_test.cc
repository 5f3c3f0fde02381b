#include "preflight/shared_memory.h"

#include <filesystem>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace baton::preflight {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Optional;

TEST(SharedMemory, NamesASmallOneWithItsSizeAndTheRemedy) {
  const std::string folder = ::testing::TempDir();
  const auto capacity = static_cast<int64_t>(std::filesystem::space(folder).capacity);
  EXPECT_THAT(SharedMemoryWarning(folder, capacity + 1),
              Optional(AllOf(HasSubstr(folder + " has "),
                             HasSubstr(" of " + std::to_string(capacity >> 20) + " MiB"),
                             HasSubstr("--shm-size"), HasSubstr("medium: Memory"))));
}

TEST(SharedMemory, AcceptsOneWithRoom) {
  EXPECT_EQ(SharedMemoryWarning(::testing::TempDir(), 1 << 20), std::nullopt);
}

TEST(SharedMemory, NamesAMissingOne) {
  EXPECT_THAT(SharedMemoryWarning("/no/such/shm"),
              Optional(HasSubstr("/no/such/shm cannot be used: No such file")));
}

}  // namespace
}  // namespace baton::preflight
