#include "cli/model/job_text.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/checked_job.h"
#include "cli/json.h"
#include "data/tokenizer_facts.h"
#include "parameters/declaration.h"
#include "spec/fields.h"

namespace baton::cli {
namespace {

// JSON's strings are YAML's too.
std::string Quote(std::string_view text) { return Json(text).text(); }

class Writer {
 public:
  Writer(const FirstJob& job, std::filesystem::path folder)
      : job_(job.settings), resolved_(job.resolved), folder_(std::move(folder)) {}

  std::string Write() && {
    Line("# A Baton job. Paths start at this file's folder. Lines that begin with # are optional.");
    Line("# `baton validate FILE` checks it, and with --json shows every key with its default.");
    Line(absl::StrCat("name: ", Quote(job_.name())));
    Line("# seed: 1234", "Decides new weights and the order of samples");
    Line("# device: auto", "auto, cpu or cuda");
    Model();
    Data();
    Training();
    Machine();
    return std::move(text_);
  }

 private:
  void Line(std::string_view code, std::string_view comment = "") {
    constexpr int64_t kColumn = 32;
    absl::StrAppend(&text_, code);
    if (!comment.empty()) {
      text_.append(std::max<int64_t>(2, kColumn - std::ssize(code)), ' ');
      absl::StrAppend(&text_, "# ", comment);
    }
    text_ += '\n';
  }

  // Writes the job's value of a full key, if it has one.
  void Key(std::string_view key, std::string_view comment = "") {
    const std::optional<std::string> value = spec::ValueText(job_, key);
    if (!value) return;
    const std::string indent(2 * std::ranges::count(key, '.'), ' ');
    Line(absl::StrCat(indent, key.substr(key.rfind('.') + 1), ": ", *value), comment);
  }

  // The next section, after a blank line.
  void Section(std::string_view name) { Line(absl::StrCat("\n", name, ":")); }

  std::string Path(const std::filesystem::path& absolute) const {
    const std::string relative = absolute.lexically_relative(folder_);
    if (relative.starts_with("../../")) return Quote(absolute.native());
    const bool has_other_meaning = relative.starts_with('~') || relative == data::kBytesTokenizer;
    return Quote(has_other_meaning ? "./" + relative : relative);
  }

  void Model() {
    const v1::Model& model = job_.model();
    Line(absl::StrCat("\n# ", DescribeModel(resolved_.model())));
    Line("model:");
    if (model.has_init_from()) {
      Line(absl::StrCat("  init_from: ", Path(model.init_from())),
           "Gives the shape and the weights");
    }
    Key("model.upcycle", "Each expert starts as a copy of its layer's MLP");
    Key("model.architecture");
    Key("model.num_layers", IsT5(model) ? "Of the encoder" : "");
    Key("model.num_decoder_layers");
    Key("model.hidden_size");
    Key("model.num_attention_heads");
    Key("model.vocab_size");
    Key("model.activation");
    Key("model.ffn_hidden_size", "The width of a dense MLP");
    if (!model.has_moe()) return;
    Line("  moe:");
    Key("model.moe.num_experts", model.upcycle() ? "" : "0 is a dense model");
    Key("model.moe.top_k", "Experts for each token");
    Key("model.moe.expert_hidden_size");
    Key("model.moe.layer_interval", "Every second layer has experts");
    Key("model.moe.gate", "One expert a token, as in Switch Transformers");
    Key("model.moe.capacity_factor", "0 drops no token; 1.25 bounds each expert's load");
    if (model.moe().num_experts() > 0) {
      Line("    # aux_loss_coeff: 0.01", "The loss that keeps the experts' load even");
    }
  }

  void Data() {
    const v1::Data& data = job_.data();
    Section("data");
    Line("  sources:", "Text, JSON Lines or token files; globs work");
    for (const v1::DataSource& source : data.sources()) {
      Line(absl::StrCat("    - path: ", Path(source.path())));
      if (source.has_text_key()) Line(absl::StrCat("      text_key: ", Quote(source.text_key())));
      if (!source.has_weight()) continue;
      Line(absl::StrCat("      weight: ", spec::NumberText(source.weight())),
           &source == &data.sources(0) ? "Its share of the blend; here, by its tokens" : "");
    }
    if (!data.has_tokenizer()) {
      Line("  # tokenizer: bytes", "Or a tokenizer.json or its folder");
    } else {
      const bool bytes = data.tokenizer() == data::kBytesTokenizer;
      Line(absl::StrCat("  tokenizer: ", bytes ? data.tokenizer() : Path(data.tokenizer())));
    }
    const bool is_t5 = IsT5(resolved_.model());
    Key("data.sequence_length", is_t5 ? "Tokens for the encoder" : "Tokens in a sample");
    Line(absl::StrCat("  split: [", data.split(0), ", ", data.split(1), ", ", data.split(2), "]"),
         "Train, validation and test");
    if (is_t5) {
      Line("  # span_corruption: {mask_probability: 0.15, mean_span_length: 3}");
    } else {
      Line("  # mask_documents: true", "A token attends only to its own document");
    }
  }

  void Training() {
    Section("training");
    Key("training.steps");
    Key("training.global_batch_size", "Samples in a step");
    Key("training.micro_batch_size", "Samples that a device holds at once");
    Key("training.eval_interval", "Steps between validations");
    Key("training.eval_samples", "The most that a validation reads");
    Section("optimizer");
    Key("optimizer.learning_rate", "The peak");
    Key("optimizer.warmup_steps");
    Key("optimizer.decay", "constant, linear, cosine or wsd");
    Line("  # weight_decay: 0.1");
  }

  void Machine() {
    Line("\n# The best layout for the devices at hand. Or name one, such as {data: 4, expert: 4}.");
    Line("parallelism: auto");
    Line("# precision: {dtype: bf16}", "By default bf16 on a GPU, and fp32 on a CPU");
    Section("checkpoint");
    Line(absl::StrCat("  directory: ", Path(job_.checkpoint().directory())),
         "`baton run` resumes from here");
    Key("checkpoint.interval", "Steps between saves; the last is always saved");
    Line("  # keep: 2", "Older checkpoints are deleted; 0 keeps all");
  }

  const v1::JobSpec& job_;
  const v1::JobSpec& resolved_;
  const std::filesystem::path folder_;
  std::string text_;
};

}  // namespace

std::string JobText(const FirstJob& job, const std::filesystem::path& folder) {
  return Writer(job, folder).Write();
}

}  // namespace baton::cli
