#include "cli/model/stored_model.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "checkpoint/hugging_face_folder.h"
#include "cli/checkpoint/selection.h"
#include "cli/output.h"
#include "data/tokenizer_facts.h"
#include "spec/fields.h"
#include "spec/hugging_face/config.h"
#include "spec/job_file.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

bool Holds(const std::string& folder, std::string_view file) {
  return !folder.empty() && LocalFileSystem().Exists(JoinPath(folder, file));
}

absl::StatusOr<StoredModel> OpenHuggingFace(const ModelOptions& options) {
  if (options.step) {
    return absl::InvalidArgumentError(absl::StrCat("--step chooses a checkpoint, and ",
                                                   options.path, " is a Hugging Face folder"));
  }
  StoredModel model;
  ASSIGN_OR_RETURN(model.folder, spec::AbsolutePath(options.path));
  const absl::StatusOr<spec::HuggingFaceConfig> config = spec::ReadHuggingFaceConfig(model.folder);
  if (!config.ok()) return absl::InvalidArgumentError(config.status().message());
  model.shape = config->model;
  model.special_tokens = config->special_tokens;
  model.window = config->sliding_window.value_or(StoredModel::kUnlimited);
  model.positions = config->max_position_embeddings.value_or(StoredModel::kUnlimited);
  if (Holds(model.folder, "tokenizer.json")) model.tokenizer = model.folder;
  return model;
}

// A job on token files need not name one.
std::string TokenizerOf(const v1::JobSpec& job) {
  if (job.data().has_tokenizer()) return job.data().tokenizer();
  if (Holds(job.model().init_from(), "tokenizer.json")) return job.model().init_from();
  const std::string bytes(data::kBytesTokenizer);
  const int text_ids = job.model().vocab_size() - job.data().special_tokens().sentinels();
  return text_ids == data::ReadTokenizerFacts(bytes)->vocab_size ? bytes : "";
}

absl::StatusOr<StoredModel> OpenCheckpoint(const ModelOptions& options) {
  if (absl::IsNotFound(LocalFileSystem().Stat(options.path).status())) {
    return absl::InvalidArgumentError(absl::StrCat(
        options.path, " does not exist; name a local Hugging Face folder or checkpoint directory"));
  }
  if (const std::filesystem::path path = options.path;
      path.filename() == checkpoint::kConfigFile ||
      (path.extension() == ".safetensors" && checkpoint::IsHuggingFaceFolder(path.parent_path()))) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.path, " is a file; name the model's folder"));
  }
  ASSIGN_OR_RETURN(const Selection selection, SelectCheckpoints(options.path, options.step));
  if (selection.folders.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(selection.root, " holds neither a config.json nor a checkpoint"));
  }
  StoredModel model;
  // Several attempts may have saved one step, and the last is the one that the job went on from.
  ASSIGN_OR_RETURN(model.folder, spec::AbsolutePath(selection.folders.back().path));
  ASSIGN_OR_RETURN(model.checkpoint, checkpoint::Reader::Open(model.folder));
  model.shape = model.job().model();
  model.special_tokens = model.job().data().special_tokens();
  model.tokenizer = TokenizerOf(model.job());
  return model;
}

}  // namespace

const v1::JobSpec& StoredModel::job() const {
  return checkpoint ? checkpoint->manifest().job() : v1::JobSpec::default_instance();
}

Json::Members StoredModel::ToJson() const {
  return {{"model", folder}, {"step", checkpoint ? Json(checkpoint->manifest().step()) : Json()}};
}

absl::StatusOr<StoredModel> OpenModel(const ModelOptions& options) {
  ASSIGN_OR_RETURN(StoredModel model, checkpoint::IsHuggingFaceFolder(options.path)
                                          ? OpenHuggingFace(options)
                                          : OpenCheckpoint(options));
  if (!options.tokenizer.empty()) {
    ASSIGN_OR_RETURN(model.tokenizer, TokenizerSetting(options.tokenizer));
  }
  return model;
}

absl::StatusOr<std::string> TokenizerSetting(const std::string& name) {
  RETURN_IF_ERROR(data::ReadTokenizerFacts(name).status());
  return name == data::kBytesTokenizer ? name : spec::AbsolutePath(name);
}

std::vector<std::string> SourcePaths(const DataOptions& options) {
  const std::set<std::filesystem::path> given(options.paths.begin(), options.paths.end());
  std::vector<std::string> paths = options.paths;
  std::erase_if(paths, [&](std::filesystem::path path) {
    return path.extension() == ".idx" && given.contains(path.replace_extension(".bin"));
  });
  return paths;
}

absl::Status SetSources(const DataOptions& options, v1::Data& data) {
  data.clear_sources();
  for (const std::string& path : SourcePaths(options)) {
    v1::DataSource& source = *data.add_sources();
    ASSIGN_OR_RETURN(*source.mutable_path(), spec::AbsolutePath(path));
    if (!options.text_key.empty()) source.set_text_key(options.text_key);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::JobSpec> ResolveForModel(const StoredModel& model, const DeviceOptions& options,
                                            v1::JobSpec settings, spec::Problems& problems) {
  settings.set_name("inference");
  settings.mutable_model()->set_init_from(model.folder);
  // A job must name one. Nothing is saved, and this folder holds no attempts to resume.
  settings.mutable_checkpoint()->set_directory(model.folder);
  v1::Training& training = *settings.mutable_training();
  training.set_steps(1);
  training.set_global_batch_size(training.micro_batch_size());
  spec::SetValue(settings, "device", options.device);
  // Only training has 8-bit floats, and its loss scale would not suit another --dtype.
  settings.mutable_precision()->set_dtype(model.job().precision().dtype());
  if (!options.dtype.empty()) spec::SetValue(settings, "precision.dtype", options.dtype);

  v1::JobSpec job = spec::Resolve(std::move(settings), problems);
  RETURN_IF_ERROR(problems.ToStatus());
  for (const spec::Problem& problem : problems.Sorted()) {
    if (problem.severity == spec::Severity::kWarning && problem.key.starts_with("data.")) {
      PrintMessage(problems.Format(problem));
    }
  }
  return job;
}

}  // namespace baton::cli
