#ifndef BATON_SPEC_TESTING_H_
#define BATON_SPEC_TESTING_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/testing.h"
#include "spec/job_file.h"
#include "spec/resolve.h"

namespace baton::spec {

// Lines 1 to 4 of the smallest valid job.
inline constexpr std::string_view kName = "name: tiny\n";
inline constexpr std::string_view kModel =
    "model: {num_layers: 2, hidden_size: 128, num_attention_heads: 4}\n";
inline constexpr std::string_view kData = "data: {sources: [{path: text.txt}]}\n";
inline constexpr std::string_view kTraining = "training: {steps: 100}\n";

// Loads job files from a folder that holds text.txt and the names of a Megatron pair, `tokens`.
class JobFileTest : public ::testing::Test {
 protected:
  JobFileTest() {
    for (const char* name : {"text.txt", "tokens.bin", "tokens.idx"}) folder_.Write(name, "");
  }

  // Resolves the joined `parts` into job_ and returns its problems, without the folder's name.
  template <typename... Parts>
  std::vector<std::string> Load(const Parts&... parts) {
    // Rewriting a file in place makes ext4 flush it, and some tests load thousands.
    std::filesystem::remove(folder_.Path("job.yaml"));
    problems_ = Problems(folder_.Write("job.yaml", absl::StrCat(parts...)));
    job_ = Resolve(ReadJobFile(problems_), problems_);
    return Lines();
  }

  std::vector<std::string> Lines() const {
    std::vector<std::string> lines;
    for (const Problem& problem : problems_.Sorted()) {
      lines.push_back(absl::StrReplaceAll(problems_.Format(problem), {{folder_.Path(""), ""}}));
    }
    return lines;
  }

  testing::ScratchDirectory folder_;
  Problems problems_;
  v1::JobSpec job_;
};

}  // namespace baton::spec

#endif  // BATON_SPEC_TESTING_H_
