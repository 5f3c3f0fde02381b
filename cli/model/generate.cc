#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <optional>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/owned_fd.h"
#include "base/status_macros.h"
#include "base/terminal_text.h"
#include "cli/model/commands.h"
#include "cli/model/engine_child.h"
#include "cli/model/model_text.h"
#include "cli/model/stored_model.h"
#include "cli/model/text_stream.h"
#include "cli/output.h"
#include "cli/precision_report.h"
#include "data/text/decoding.h"
#include "parameters/declaration.h"

namespace baton::cli {
namespace {

constexpr int64_t kDefaultMaxTokens = 128;

absl::StatusOr<v1::Sampling> SamplingOf(const GenerateOptions& options) {
  const bool narrowed = options.top_k > 0 || options.top_p;
  v1::Sampling sampling;
  sampling.set_temperature(options.temperature.value_or(narrowed ? 1 : 0));
  if (!std::isfinite(sampling.temperature()) || sampling.temperature() < 0) {
    return absl::InvalidArgumentError("--temperature must be a number from 0");
  }
  if (options.top_p && !(*options.top_p > 0 && *options.top_p <= 1)) {
    return absl::InvalidArgumentError("--top-p must be above 0 and at most 1");
  }
  if (sampling.temperature() == 0) {
    if (!narrowed && !options.seed) return sampling;
    return absl::InvalidArgumentError(
        "--top-k, --top-p and --seed apply to sampling; give a --temperature above 0");
  }
  sampling.set_top_k(options.top_k);
  sampling.set_top_p(options.top_p.value_or(0));
  sampling.set_seed(options.seed ? *options.seed : std::random_device()());
  return sampling;
}

// Empty if the prompt is ids, and the model's tokenizer is unknown or has gone.
absl::StatusOr<std::optional<ModelText>> OpenText(const GenerateOptions& options,
                                                  const StoredModel& model) {
  absl::StatusOr<ModelText> text =
      model.tokenizer.empty() ? absl::InvalidArgumentError("the model has no tokenizer.json")
                              : ModelText::Open(model);
  if (text.ok()) return *std::move(text);
  if (!options.tokens.empty()) return std::nullopt;
  return absl::InvalidArgumentError(absl::StrCat(
      text.status().message(), "; name its tokenizer with --tokenizer, or give --tokens"));
}

absl::StatusOr<std::string> ReadPrompt(const GenerateOptions& options) {
  if (options.prompt) return *options.prompt;
  if (isatty(STDIN_FILENO) == 1) {
    return absl::InvalidArgumentError("give --prompt TEXT, or a prompt on standard input");
  }
  // ReadText knows the ways in which editors save text, but takes only files.
  const OwnedFd copy(memfd_create("prompt", MFD_CLOEXEC));
  const std::string path = absl::StrCat("/proc/self/fd/", copy.get());
  std::ofstream(path) << std::cin.rdbuf();
  const absl::StatusOr<std::string> text = data::ReadText(path);
  if (!text.ok()) {
    return absl::InvalidArgumentError(
        absl::StrReplaceAll(text.status().message(), {{path, "standard input"}}));
  }
  // Editors and `echo` add it, and the model would begin a new line.
  return std::string(absl::StripSuffix(*text, "\n"));
}

absl::StatusOr<data::TokenIds> PromptTokens(const GenerateOptions& options,
                                            const StoredModel& model, const ModelText* text,
                                            const data::TokenIds& ends) {
  data::TokenIds ids = options.tokens;
  if (ids.empty()) {
    ASSIGN_OR_RETURN(const std::string prompt, ReadPrompt(options));
    ASSIGN_OR_RETURN(ids, text->EncodePrompt(prompt));
    // It ends an encoder's input. After it, a decoder begins a document of its own.
    if (!ends.empty() && (IsT5(model.shape) || ids.empty())) ids.push_back(ends.front());
  }
  if (ids.empty()) return absl::InvalidArgumentError("the prompt is empty");
  for (const int32_t id : ids) {
    if (id >= 0 && id < model.shape.vocab_size()) continue;
    return absl::InvalidArgumentError(absl::StrCat("the prompt holds id ", id,
                                                   ", outside the model's vocabulary of ",
                                                   model.shape.vocab_size()));
  }
  return ids;
}

// Returns the longest sequence that the model will see.
absl::StatusOr<int> SetLength(const GenerateOptions& options, const StoredModel& model,
                              v1::GenerationTask& task) {
  // The last token is not fed back.
  const int64_t before = task.tokens_size() - 1;
  task.set_max_tokens(options.max_tokens > 0
                          ? options.max_tokens
                          : std::clamp<int64_t>(std::min(model.window, model.positions) - before, 1,
                                                kDefaultMaxTokens));
  const int64_t length = before + task.max_tokens();
  const std::string total =
      absl::StrCat("the prompt and --max-tokens take ", length, " positions, and ");
  if (length > model.window) {
    return absl::InvalidArgumentError(
        absl::StrCat(total, "Baton cannot go beyond the model's sliding_window of ", model.window));
  }
  if (length > model.positions) {
    PrintMessage(absl::StrCat("Warning: ", total, "the model was made for ", model.positions));
  }
  return std::max<int64_t>(length, task.encoder_tokens_size());
}

absl::StatusOr<v1::InferenceRequest> Prepare(const GenerateOptions& options,
                                             const StoredModel& model, const ModelText* text,
                                             const v1::Sampling& sampling) {
  ASSIGN_OR_RETURN(const data::TokenIds ends, EndTokens(model, text));
  ASSIGN_OR_RETURN(const data::TokenIds prompt, PromptTokens(options, model, text, ends));
  const bool is_t5 = IsT5(model.shape);
  v1::GenerationTask task;
  *task.mutable_sampling() = sampling;
  task.mutable_end_tokens()->Add(ends.begin(), ends.end());
  (is_t5 ? task.mutable_encoder_tokens() : task.mutable_tokens())
      ->Add(prompt.begin(), prompt.end());
  if (is_t5) task.add_tokens(model.special_tokens.decoder_start());
  ASSIGN_OR_RETURN(const int length, SetLength(options, model, task));

  v1::JobSpec settings;
  settings.mutable_training()->set_micro_batch_size(1);
  settings.mutable_data()->set_sequence_length(length);
  if (is_t5) settings.mutable_data()->set_decoder_length(length);
  // There is no data for its rules to apply to.
  spec::Problems problems;
  problems.Doubt("data");
  ASSIGN_OR_RETURN(const v1::JobSpec job,
                   ResolveForModel(model, options.device, settings, problems));
  ASSIGN_OR_RETURN(v1::InferenceRequest request, RequestOnThisMachine(job, options.device.threads));
  *request.mutable_generation() = std::move(task);
  return request;
}

// Gathers the tokens as they come, and shows their text or, without a tokenizer, their ids.
class Output {
 public:
  Output(const v1::GenerationTask& task, const ModelText* text, bool live)
      : task_(task), live_(live) {
    if (text == nullptr) return;
    // A decoder's start is no part of the text.
    stream_.emplace([text](std::span<const int32_t> ids) { return text->Decode(ids); },
                    task.encoder_tokens().empty()
                        ? data::TokenIds(task.tokens().begin(), task.tokens().end())
                        : data::TokenIds());
  }

  absl::Status Add(int32_t token) {
    tokens_.push_back(token);
    if (!stream_) return Show(absl::StrCat(tokens_.size() > 1 ? " " : "", token));
    return ended() ? absl::OkStatus() : Show(stream_->Add(token));
  }

  absl::Status Finish() { return stream_ ? Show(stream_->Finish()) : absl::OkStatus(); }

  void AddTo(Json::Members& members) const {
    const auto list = [](const auto& ids) {
      return Json::Array(ids, [](int32_t id) { return id; });
    };
    const v1::Sampling& sampling = task_.sampling();
    members.insert(
        members.end(),
        {{"text", stream_ ? Json(text_) : Json()},
         {"tokens", list(tokens_)},
         {"prompt_tokens",
          list(task_.encoder_tokens().empty() ? task_.tokens() : task_.encoder_tokens())},
         {"stop_reason", ended() ? "end_of_document" : "max_tokens"},
         {"seed", sampling.temperature() > 0 ? Json(sampling.seed()) : Json()}});
  }

 private:
  bool ended() const { return std::ranges::count(task_.end_tokens(), tokens_.back()) > 0; }

  absl::Status Show(const absl::StatusOr<std::string>& piece) {
    RETURN_IF_ERROR(piece.status());
    text_ += *piece;
    if (!live_ || (fputs(TerminalText(*piece).c_str(), stdout) >= 0 && fflush(stdout) == 0)) {
      return absl::OkStatus();
    }
    return absl::DataLossError("cannot write to standard output");
  }

  const v1::GenerationTask& task_;
  const bool live_;
  std::optional<TextStream> stream_;
  data::TokenIds tokens_;
  std::string text_;
};

}  // namespace

absl::Status Generate(const GenerateOptions& options, bool json) {
  ASSIGN_OR_RETURN(const v1::Sampling sampling, SamplingOf(options));
  ASSIGN_OR_RETURN(const StoredModel model, OpenModel(options.model));
  ASSIGN_OR_RETURN(const std::optional<ModelText> known_text, OpenText(options, model));
  const ModelText* text = known_text ? &*known_text : nullptr;
  ASSIGN_OR_RETURN(const v1::InferenceRequest request, Prepare(options, model, text, sampling));

  Output output(request.generation(), text, /*live=*/!json);
  const auto on_event = [&](const v1::InferenceEvent& event) { return output.Add(event.token()); };
  ASSIGN_OR_RETURN(const v1::Runtime runtime, RunInEngine(request, on_event));
  RETURN_IF_ERROR(output.Finish());
  Json::Members members = model.ToJson();
  output.AddTo(members);
  members.emplace_back("runtime", RuntimeToJson(runtime));
  PrintResult(json ? Json::Object(members).text() : "");
  return absl::OkStatus();
}

}  // namespace baton::cli
