#include "cli/data/merge.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/data/inputs.h"
#include "cli/data/work_progress.h"
#include "cli/output.h"
#include "data/token_merge.h"

namespace baton::cli {
namespace {

// Otherwise a glob that matches the output would double the data when the command is run again.
absl::Status CheckOutputIsNoInput(const std::string& out, const std::vector<std::string>& inputs) {
  ASSIGN_OR_RETURN(const std::string prefix, OutputPrefix(out));
  for (const std::string& input : inputs) {
    if (std::error_code error;
        std::filesystem::equivalent(input + ".bin", prefix + ".bin", error)) {
      return absl::InvalidArgumentError(
          absl::StrCat(input, " is both an input and the output; choose another --out"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Merge(const MergeOptions& options, bool json) {
  ASSIGN_OR_RETURN(const std::vector<std::string> inputs,
                   FindInputs(options.inputs, data::SourceFormat::kTokens));
  RETURN_IF_ERROR(CheckOutputIsNoInput(options.output.prefix, inputs));
  ASSIGN_OR_RETURN(const data::MergePlan plan, data::PlanMerge(inputs));
  WorkProgress progress(plan.tokens);
  const auto copy = [&](data::TokenWriter& writer) {
    const auto report = [&](int64_t) { progress.Update(writer.tokens(), writer.tokens()); };
    for (const std::string& input : inputs) {
      RETURN_IF_ERROR(data::AppendTokenFile(input, writer, report));
    }
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const WrittenTokens written, WriteTokens(options.output, plan.type, copy));
  Json::Members members = written.ToJson();
  members.emplace_back("files", inputs.size());
  PrintResult(json ? Json::Object(members).text() : written.Describe());
  return absl::OkStatus();
}

}  // namespace baton::cli
