#include "cli/export/source.h"

#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "checkpoint/directory.h"
#include "checkpoint/manifest.h"
#include "spec/fields.h"

namespace baton::cli {
namespace {

// Empty if the first of the checkpoints started from random weights.
absl::StatusOr<std::string> FollowCheckpoints(std::string folder) {
  for (std::set<std::string> seen; !folder.empty();) {
    if (checkpoint::IsHuggingFaceFolder(folder)) break;
    const absl::StatusOr<std::string> step = checkpoint::FindCheckpoint(folder);
    if (!step.ok() || !seen.insert(*step).second) {
      return absl::NotFoundError(
          absl::StrCat(folder, " holds neither a Hugging Face model nor an earlier checkpoint"));
    }
    ASSIGN_OR_RETURN(const v1::CheckpointManifest manifest, checkpoint::ReadManifest(*step));
    folder = manifest.job().model().init_from();
  }
  return folder;
}

// False if `model` has only gained experts.
absl::StatusOr<bool> HasSameShape(const Source& source, const v1::Model& model) {
  v1::JobSpec theirs;
  *theirs.mutable_model() = spec::WithWholeShape(source.config.model);
  v1::JobSpec ours;
  *ours.mutable_model() = spec::WithWholeShape(model);
  const bool was_dense = theirs.model().moe().num_experts() == 0;
  bool same = true;
  for (const std::string_view key : spec::kShapeKeys) {
    const std::string before = spec::ValueText(theirs, key).value_or("none");
    const std::string now = spec::ValueText(ours, key).value_or("none");
    // Modules can be left out. Without its weights, a T5's config may be wrong about its tables.
    if (before == now || key == "model.mtp.depth") continue;
    same = false;
    if (was_dense && (key.starts_with("model.moe.") || key == "model.ffn_hidden_size")) continue;
    if (source.config.family == spec::Family::kT5 && key == "model.tie_embeddings") continue;
    return absl::InvalidArgumentError(absl::StrCat(source.folder, " holds another model: its ", key,
                                                   " is ", before, ", not ", now));
  }
  return same;
}

absl::StatusOr<std::optional<Source>> OpenSource(const std::string& start, const v1::Model& model) {
  ASSIGN_OR_RETURN(const std::string folder, FollowCheckpoints(start));
  if (folder.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(spec::HuggingFaceConfig config, spec::ReadHuggingFaceConfig(folder));
  ASSIGN_OR_RETURN(JsonObject json, JsonObject::Read(JoinPath(folder, checkpoint::kConfigFile)));
  Source source = {.folder = folder, .config = std::move(config), .config_json = std::move(json)};
  ASSIGN_OR_RETURN(source.same_shape, HasSameShape(source, model));
  if (source.same_shape) {
    source.tensors =
        checkpoint::ListHuggingFaceTensors(folder).value_or(checkpoint::TensorsByName());
  }
  return source;
}

}  // namespace

absl::StatusOr<std::optional<Source>> FindSource(const v1::Model& model, const std::string& moved,
                                                 Warnings& warnings) {
  absl::StatusOr<std::optional<Source>> source =
      OpenSource(moved.empty() ? model.init_from() : moved, model);
  if (source.ok()) return source;
  if (!moved.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("--source: ", source.status().message()));
  }
  warnings.push_back(absl::StrCat("nothing is carried over from init_from, because ",
                                  source.status().message(),
                                  "; if the model has moved, name its folder with --source"));
  return std::nullopt;
}

}  // namespace baton::cli
