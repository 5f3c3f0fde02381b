#ifndef BATON_BASE_TESTING_H_
#define BATON_BASE_TESTING_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/status_macros.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace baton::testing {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches a failed Status or StatusOr whose message contains `text`.
MATCHER_P(FailsWith, text, absl::StrCat("fails with \"", text, "\"")) {
  *result_listener << "status is " << StatusOf(arg);
  return !StatusOf(arg).ok() && StatusOf(arg).message().find(text) != std::string_view::npos;
}

template <typename Message>
Message ParseProto(std::string_view text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// A new folder that goes with this object.
class ScratchDirectory {
 public:
  ScratchDirectory() : path_(::testing::TempDir() + "scratch-XXXXXX") {
    CHECK(mkdtemp(path_.data()) != nullptr);
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string Path(std::string_view name) const { return absl::StrCat(path_, "/", name); }

  // Returns the file's path.
  std::string Write(std::string_view name, std::string_view contents) const {
    const std::filesystem::path file = Path(name);
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << contents;
    return file;
  }

 private:
  std::string path_;
};

}  // namespace baton::testing

#define ASSERT_OK(expression) ASSERT_EQ(::baton::testing::StatusOf(expression), absl::OkStatus())
#define EXPECT_OK(expression) EXPECT_EQ(::baton::testing::StatusOf(expression), absl::OkStatus())

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define BATON_ASSERT_OK_AND_ASSIGN(result, target, expression) \
  auto result = (expression);                                  \
  ASSERT_OK(result);                                           \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSERT_OK_AND_ASSIGN(target, expression) \
  BATON_ASSERT_OK_AND_ASSIGN(BATON_JOIN(baton_result_, __LINE__), target, expression)

#endif  // BATON_BASE_TESTING_H_
