#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "cli/model/commands.h"
#include "cli/model/engine_child.h"
#include "cli/model/eval_report.h"
#include "cli/model/stored_model.h"
#include "cli/output.h"
#include "cli/precision_report.h"
#include "data/splits.h"
#include "data/tokenizer_facts.h"
#include "preflight/files.h"
#include "spec/job_file.h"

namespace baton::cli {
namespace {

constexpr int kDefaultBatch = 4;
constexpr int64_t kDefaultLength = 256;

// The data and the sizes of the job that the command line names or implies, still unresolved.
absl::StatusOr<v1::JobSpec> SettingsOfJob(const EvalOptions& options, const StoredModel& model,
                                          spec::Problems& problems) {
  if (options.job_file.empty() && options.data.paths.empty() && !model.checkpoint) {
    return absl::InvalidArgumentError(
        "a Hugging Face folder has no data of its own; give --data PATH or --job FILE");
  }
  const v1::JobSpec job = options.job_file.empty() ? model.job() : spec::ReadJobFile(problems);
  RETURN_IF_ERROR(problems.ToStatus());
  v1::JobSpec settings;
  *settings.mutable_data() = job.data();
  if (!job.has_data()) {
    settings.mutable_data()->set_sequence_length(
        static_cast<int>(std::min({kDefaultLength, model.window, model.positions})));
  }
  v1::Training& training = *settings.mutable_training();
  if (job.training().has_eval_samples()) training.set_eval_samples(job.training().eval_samples());
  training.set_micro_batch_size(kDefaultBatch);
  for (const v1::Training* given : {&model.job().training(), &job.training()}) {
    if (given->has_micro_batch_size()) training.set_micro_batch_size(given->micro_batch_size());
  }
  return settings;
}

absl::Status ApplyOptions(const EvalOptions& options, const StoredModel& model,
                          v1::JobSpec& settings) {
  v1::Data& data = *settings.mutable_data();
  if (!options.data.paths.empty()) {
    RETURN_IF_ERROR(SetSources(options.data, data));
    data.clear_validation_sources();
  }
  if (options.data.sequence_length > 0) {
    data.set_sequence_length(options.data.sequence_length);
    data.clear_decoder_length();
  }
  if (!model.tokenizer.empty() && (!options.model.tokenizer.empty() || !data.has_tokenizer())) {
    data.set_tokenizer(model.tokenizer);
  }
  if (options.samples > 0) settings.mutable_training()->set_eval_samples(options.samples);
  if (options.batch_size > 0) settings.mutable_training()->set_micro_batch_size(options.batch_size);
  return absl::OkStatus();
}

// Leaves as validation sources just those that are to be evaluated, and returns the split that is.
absl::StatusOr<std::optional<data::Split>> ChooseSets(const EvalOptions& options, v1::Data& data) {
  if (!options.data.paths.empty()) {
    data.mutable_validation_sources()->Swap(data.mutable_sources());
    for (int i = 0; const std::string& path : SourcePaths(options.data)) {
      data.mutable_validation_sources(i++)->set_name(path);
    }
    return std::nullopt;
  }
  const std::string name = options.split.empty() ? "validation" : options.split;
  const auto index =
      static_cast<int>(std::ranges::find(data::kSplitNames, name) - data::kSplitNames.begin());
  const auto split = static_cast<data::Split>(index);
  if (split != data::Split::kValidation) data.clear_validation_sources();
  if (data.split(index) > 0) return split;
  if (!data.validation_sources().empty()) return std::nullopt;
  return absl::InvalidArgumentError(absl::StrCat(
      "the job's data.split gives ", name, " no share; give --data PATH, or another --split"));
}

// Before the model is loaded, which can take minutes.
absl::StatusOr<std::string> LogitsPath(const EvalOptions& options, const v1::JobSpec& job) {
  if (options.logits_file.empty()) return "";
  ASSIGN_OR_RETURN(const std::filesystem::path path, spec::AbsolutePath(options.logits_file));
  std::error_code error;
  std::string problem;
  if (const auto input = preflight::InputAt(path, job, options.job_file)) {
    problem = absl::StrCat("would overwrite the input ", *input);
  } else if (std::filesystem::exists(path, error) &&
             !std::filesystem::is_regular_file(path, error)) {
    problem = absl::StrCat("must name a regular file, which ", options.logits_file, " is not");
  } else if (access((path.parent_path() / "").c_str(), W_OK | X_OK) != 0) {
    problem = absl::StrCat("cannot write to ", options.logits_file, ": ", std::strerror(errno));
  }
  if (problem.empty()) return path.native();
  return absl::InvalidArgumentError(absl::StrCat("--logits ", problem));
}

absl::StatusOr<v1::InferenceRequest> Prepare(const EvalOptions& options, const StoredModel& model) {
  spec::Problems problems(options.job_file);
  ASSIGN_OR_RETURN(v1::JobSpec settings, SettingsOfJob(options, model, problems));
  RETURN_IF_ERROR(ApplyOptions(options, model, settings));
  ASSIGN_OR_RETURN(v1::JobSpec job, ResolveForModel(model, options.device, settings, problems));

  v1::EvaluationTask task;
  ASSIGN_OR_RETURN(*task.mutable_logits_file(), LogitsPath(options, job));
  ASSIGN_OR_RETURN(const std::optional<data::Split> split,
                   ChooseSets(options, *job.mutable_data()));
  if (split) task.set_split(static_cast<int>(*split));
  if (options.job_file.empty() && model.checkpoint) {
    *task.mutable_trained_on() = model.checkpoint->manifest().data();
  }
  if (!settings.data().has_tokenizer() && job.data().tokenizer() == data::kBytesTokenizer) {
    PrintMessage("The model has no tokenizer, so text is read as bytes; --tokenizer names one");
  }
  ASSIGN_OR_RETURN(v1::InferenceRequest request, RequestOnThisMachine(job, options.device.threads));
  *request.mutable_evaluation() = std::move(task);
  return request;
}

}  // namespace

absl::Status Eval(const EvalOptions& options, bool json) {
  ASSIGN_OR_RETURN(const StoredModel model, OpenModel(options.model));
  ASSIGN_OR_RETURN(const v1::InferenceRequest request, Prepare(options, model));

  constexpr absl::Duration kProgressInterval = absl::Seconds(10);
  absl::Time next_progress = absl::Now() + kProgressInterval;
  std::vector<v1::EvaluatedSet> sets;
  const auto on_event = [&](const v1::InferenceEvent& event) {
    if (event.has_evaluated()) sets.push_back(event.evaluated());
    if (event.has_progress() && absl::Now() >= next_progress) {
      PrintMessage(absl::StrCat("Evaluated ", event.progress().samples_done(), " of ",
                                Plural(event.progress().samples(), "sample")));
      next_progress = absl::Now() + kProgressInterval;
    }
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const v1::Runtime runtime, RunInEngine(request, on_event));

  const EvalReport report(request, sets);
  if (!json) {
    PrintMessage(absl::StrCat(model.folder, " in ", runtime.precision(), " on ", runtime.device()));
    PrintResult(report.Table());
    return absl::OkStatus();
  }
  Json::Members members = model.ToJson();
  report.AddTo(members);
  members.emplace_back("runtime", RuntimeToJson(runtime));
  PrintResult(Json::Object(members).text());
  return absl::OkStatus();
}

}  // namespace baton::cli
