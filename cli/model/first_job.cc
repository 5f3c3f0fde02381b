#include "cli/model/first_job.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"
#include "checkpoint/initial_weights.h"
#include "cli/checkpoint/selection.h"
#include "cli/model/stored_model.h"
#include "cli/output.h"
#include "data/corpus.h"
#include "parameters/declaration.h"
#include "spec/job_file.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

constexpr int kExperts = 8;
constexpr int kLongestSample = 256;
constexpr int kShortestSample = 16;

// Those that a Hugging Face family has, where there is one for the model.
void AddExperts(int count, const v1::Model& shape, v1::Moe& moe) {
  moe.set_num_experts(count);
  if (count == 0) return;
  const bool is_t5 = IsT5(shape);
  if (is_t5 && !IsGated(shape.activation())) {
    moe.set_gate(v1::GATE_SWITCH);
    moe.set_capacity_factor(0);
  } else {
    moe.set_top_k(std::min(2, count));
  }
  if (is_t5 && shape.num_layers() > 1) moe.set_layer_interval(2);
}

absl::Status StartFromScratch(const InitOptions& options, v1::JobSpec& job) {
  constexpr int kWidth = 128;
  const bool is_t5 = options.architecture == "t5";
  v1::Model& model = *job.mutable_model();
  model.set_architecture(is_t5 ? v1::ARCHITECTURE_T5 : v1::ARCHITECTURE_GPT);
  model.set_num_layers(is_t5 ? 2 : 4);
  model.set_hidden_size(kWidth);
  model.set_num_attention_heads(4);
  if (options.vocab_size > 0) model.set_vocab_size(options.vocab_size);
  const int experts = options.experts.value_or(kExperts);
  if (is_t5) {
    model.set_num_decoder_layers(2);
    model.set_activation(v1::ACTIVATION_RELU);
    model.set_ffn_hidden_size(4 * kWidth);
    if (experts > 0) model.mutable_moe()->set_expert_hidden_size(model.ffn_hidden_size());
  }
  AddExperts(experts, model, *model.mutable_moe());
  job.mutable_optimizer()->set_learning_rate(2e-3);
  job.mutable_data()->set_sequence_length(kLongestSample);
  if (!options.model.tokenizer.empty()) {
    ASSIGN_OR_RETURN(*job.mutable_data()->mutable_tokenizer(),
                     TokenizerSetting(options.model.tokenizer));
  }
  return absl::OkStatus();
}

absl::Status StartFromModel(const InitOptions& options, v1::JobSpec& job) {
  ASSIGN_OR_RETURN(const StoredModel stored, OpenModel(options.model));
  v1::Model& model = *job.mutable_model();
  model.set_init_from(stored.folder);
  if (stored.checkpoint && !options.model.step) {
    // The step folder may be pruned before the job starts.
    ASSIGN_OR_RETURN(const Selection selection, SelectCheckpoints(options.model.path, {}));
    ASSIGN_OR_RETURN(*model.mutable_init_from(), spec::AbsolutePath(selection.root));
  }
  if (options.upcycle) {
    model.set_upcycle(true);
    AddExperts(options.experts.value_or(kExperts), stored.shape, *model.mutable_moe());
  } else if (options.experts) {
    return absl::InvalidArgumentError("with a MODEL, --experts needs --upcycle");
  }
  job.mutable_optimizer()->set_learning_rate(IsT5(stored.shape) ? 3e-4 : 5e-5);
  const int64_t length = stored.checkpoint ? stored.job().data().sequence_length() : kLongestSample;
  job.mutable_data()->set_sequence_length(
      static_cast<int>(std::min({length, stored.window, stored.positions})));
  if (!stored.tokenizer.empty()) job.mutable_data()->set_tokenizer(stored.tokenizer);
  return absl::OkStatus();
}

void SetTraining(const InitOptions& options, v1::JobSpec& job) {
  const int64_t interval = std::clamp<int64_t>(options.steps / 2, 1, 250);
  v1::Training& training = *job.mutable_training();
  training.set_steps(options.steps);
  training.set_global_batch_size(options.batch_size);
  training.set_micro_batch_size(std::gcd(4, options.batch_size));
  training.set_eval_interval(interval);
  training.set_eval_samples(int64_t{8} * options.batch_size);
  job.mutable_optimizer()->set_warmup_steps(options.steps / 20);
  job.mutable_optimizer()->set_decay(v1::DECAY_COSINE);
  job.mutable_parallelism()->set_automatic(true);
  job.mutable_checkpoint()->set_interval(interval);
}

void SetSplit(int held_out_percent, v1::Data& data) {
  data.clear_split();
  data.add_split(100 - 2 * held_out_percent);
  data.add_split(held_out_percent);
  data.add_split(held_out_percent);
}

// The samples in the smaller of the two held-out splits, or 0 if a source cannot be cut so.
int64_t HeldOutSamples(const data::Corpus& corpus, const v1::Data& data) {
  const data::Sampler sampler(data);
  int64_t validation = 0;
  int64_t test = 0;
  for (const data::Corpus::SplitSource& opened : corpus.sources()) {
    const absl::StatusOr<data::Splits> splits = data::CutSplits(*opened.source, data, sampler);
    if (!splits.ok()) return 0;
    validation += sampler.Count((*splits)[data::Split::kValidation]);
    test += sampler.Count((*splits)[data::Split::kTest]);
  }
  return std::min(validation, test);
}

// Takes the longest samples, and then the smallest held-out share, that leave enough to evaluate.
// `trial` is resolved, and has the shortest length to try.
void ChooseSplit(const data::Corpus& corpus, v1::Data trial, v1::Data& data) {
  constexpr std::pair<int, int64_t> kPercentAndSamples[] = {{1, 64}, {5, 16}, {10, 1}};
  const int shortest = trial.sequence_length();
  for (int length = data.sequence_length(); length >= shortest; length /= 2) {
    trial.set_sequence_length(length);
    for (const auto& [percent, samples] : kPercentAndSamples) {
      SetSplit(percent, trial);
      if (HeldOutSamples(corpus, trial) < samples) continue;
      data.set_sequence_length(length);
      return SetSplit(percent, data);
    }
  }
  SetSplit(0, data);
  for (const data::Corpus::SplitSource& opened : corpus.sources()) {
    while (data.sequence_length() >= opened.source->tokens() && data.sequence_length() > shortest) {
      data.set_sequence_length(std::max(shortest, data.sequence_length() / 2));
    }
  }
}

absl::Status FitToData(const InitOptions& options, v1::JobSpec& job) {
  v1::Data& data = *job.mutable_data();
  v1::JobSpec settings = job;
  if (options.data.sequence_length == 0) {
    settings.mutable_data()->set_sequence_length(std::min(kShortestSample, data.sequence_length()));
  }
  ASSIGN_OR_RETURN(const v1::JobSpec trial, spec::Resolve(settings));
  const absl::StatusOr<std::unique_ptr<data::Corpus>> corpus =
      data::Corpus::Open(trial.data(), trial.seed(), trial.model().vocab_size());
  if (!corpus.ok()) {
    const std::string_view key = "(model.vocab_size)";
    return absl::InvalidArgumentError(absl::StrReplaceAll(
        corpus.status().message(),
        {{key, job.model().has_init_from() ? key : "(give --tokenizer or --vocab-size)"}}));
  }
  // As if they were one source.
  for (int i = 0; i < data.sources_size() && data.sources_size() > 1; ++i) {
    data.mutable_sources(i)->set_weight(
        static_cast<double>((*corpus)->sources()[i].source->tokens()));
  }
  ChooseSplit(**corpus, trial.data(), data);
  if (data.split(1) == 0) {
    PrintMessage("Nothing is held out for validation, because a source is too small to split");
    job.mutable_training()->set_eval_interval(0);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<FirstJob> ChooseFirstJob(const InitOptions& options, const std::string& name,
                                        const std::string& directory,
                                        const std::string& placeholder) {
  v1::JobSpec job;
  job.set_name(name);
  job.mutable_checkpoint()->set_directory(directory);
  RETURN_IF_ERROR(options.model.path.empty() ? StartFromScratch(options, job)
                                             : StartFromModel(options, job));
  SetTraining(options, job);
  v1::Data& data = *job.mutable_data();
  if (options.data.sequence_length > 0) data.set_sequence_length(options.data.sequence_length);
  if (options.data.paths.empty()) {
    data.add_sources()->set_path(placeholder);
    SetSplit(1, data);
  } else {
    RETURN_IF_ERROR(SetSources(options.data, data));
    RETURN_IF_ERROR(FitToData(options, job));
  }
  ASSIGN_OR_RETURN(v1::JobSpec resolved, spec::Resolve(job));
  if (const auto weights = checkpoint::OpenInitialWeights(resolved); !weights.ok()) {
    return absl::InvalidArgumentError(weights.status().message());
  }
  return FirstJob{std::move(job), std::move(resolved)};
}

}  // namespace baton::cli
