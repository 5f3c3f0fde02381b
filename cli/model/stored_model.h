#ifndef BATON_CLI_MODEL_STORED_MODEL_H_
#define BATON_CLI_MODEL_STORED_MODEL_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "checkpoint/reader.h"
#include "cli/json.h"
#include "cli/model/commands.h"
#include "spec/problems.h"

namespace baton::cli {

// The model that a command line names.
struct StoredModel {
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

  // A Hugging Face folder or a step folder, as an absolute path.
  std::string folder;
  // Null for a Hugging Face folder. The checkpoint is not pruned while this lives.
  std::unique_ptr<checkpoint::Reader> checkpoint = nullptr;
  v1::Model shape = {};
  v1::SpecialTokens special_tokens = {};
  // The one that was given or else the model's, as data.tokenizer names it; "" if neither is known.
  std::string tokenizer = {};
  // The longest sequence that Baton computes rightly, and the longest that the model was made for.
  int64_t window = kUnlimited;
  int64_t positions = kUnlimited;

  // That of the checkpoint, and else an empty one.
  const v1::JobSpec& job() const;
  // "model" and "step".
  Json::Members ToJson() const;
};

absl::StatusOr<StoredModel> OpenModel(const ModelOptions& options);

// These turn what a command line gives into what a job holds.
absl::StatusOr<std::string> TokenizerSetting(const std::string& name);
absl::Status SetSources(const DataOptions& options, v1::Data& data);
// One for each source, as it was given. A shell's glob names both files of a .bin and .idx pair.
std::vector<std::string> SourcePaths(const DataOptions& options);

// Resolves `settings`, of which only the data and the training's sizes need be set, into a job that
// runs `model` on one rank. Prints the warnings about its data.
absl::StatusOr<v1::JobSpec> ResolveForModel(const StoredModel& model, const DeviceOptions& options,
                                            v1::JobSpec settings, spec::Problems& problems);

}  // namespace baton::cli

#endif  // BATON_CLI_MODEL_STORED_MODEL_H_
