#include "cli/data/show.h"

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "cli/data/subject.h"
#include "cli/data/token_text.h"
#include "cli/data_report.h"
#include "cli/json.h"
#include "data/stream.h"
#include "preflight/job_data.h"

namespace baton::cli {
namespace {

// The samples of a step, or of an evaluation.
struct Selection {
  // Names them in JSON.
  std::pair<std::string, Json> heading;
  int64_t count = 0;
  // Returns the sample's position in the stream, or in its set.
  std::function<absl::StatusOr<int64_t>(int64_t index, data::Sample&)> read;
  // What Sample::source counts in.
  std::vector<v1::DataSource> sources;
};

absl::StatusOr<Selection> SelectStep(const JobData& opened, int64_t step) {
  if (const int64_t last = opened.job.training().steps(); step > last) {
    return absl::InvalidArgumentError(
        absl::StrCat("--step ", step, ": the job ends at step ", last));
  }
  preflight::StreamPlan plan(opened.job, *opened.corpus);
  plan.ResumeLatest();
  ASSIGN_OR_RETURN(const preflight::StreamPlan::Step located, plan.Locate(step));
  const auto read = [&opened, located, changes = plan.changes()](
                        int64_t index, data::Sample& sample) -> absl::StatusOr<int64_t> {
    const int64_t position = data::Advance(changes, located.first, index);
    RETURN_IF_ERROR(opened.corpus->ReadTraining(changes, position, sample));
    return position;
  };
  const auto& sources = opened.job.data().sources();
  return Selection{{"step", step}, located.samples, read, {sources.begin(), sources.end()}};
}

absl::StatusOr<Selection> SelectHeldOut(const JobData& opened, const std::string& name) {
  const v1::Data& settings = opened.job.data();
  const auto select = [&](const data::SampleSet& set, std::vector<v1::DataSource> sources) {
    const auto read = [&set](int64_t index, data::Sample& sample) -> absl::StatusOr<int64_t> {
      RETURN_IF_ERROR(set.Read(index, sample));
      return index;
    };
    return Selection{{"split", name},
                     std::min(set.size(), opened.job.training().eval_samples()),
                     read,
                     std::move(sources)};
  };
  std::vector<std::string> names;
  for (const data::SampleSet* split : {&opened.corpus->validation(), &opened.corpus->test()}) {
    if (split->size() == 0) continue;
    names.push_back(split->name());
    if (split->name() == name) {
      return select(*split, {settings.sources().begin(), settings.sources().end()});
    }
  }
  for (int i = 0; i < settings.validation_sources_size(); ++i) {
    const data::SampleSet& set = *opened.corpus->validation_sources()[i];
    names.push_back(set.name());
    if (set.name() == name) return select(set, {settings.validation_sources(i)});
  }
  return absl::InvalidArgumentError(
      absl::StrCat("--split ", name, ": the job holds out ",
                   names.empty() ? "nothing" : "only " + absl::StrJoin(names, ", "),
                   "; --step shows training samples"));
}

Json Ids(const std::vector<int64_t>& ids) {
  return Json::Verbatim(absl::StrCat("[", absl::StrJoin(ids, ","), "]"));
}

Json ToJson(const data::Sample& sample, int64_t position, const std::string& source) {
  Json::Members members = {{"position", position},
                           {"source", source},
                           {"first_token", sample.first_token},
                           {"tokens", Ids(sample.tokens)},
                           {"targets", Ids(sample.targets)}};
  if (!sample.encoder_tokens.empty()) {
    members.emplace_back("encoder_tokens", Ids(sample.encoder_tokens));
  }
  if (!sample.documents.empty()) members.emplace_back("documents", Ids(sample.documents));
  return Json::Object(members);
}

absl::StatusOr<std::string> Describe(const data::Sample& sample, data::Tokenizer* tokenizer,
                                     const v1::SpecialTokens& special) {
  if (sample.encoder_tokens.empty()) {
    std::vector<int64_t> ids = sample.tokens;
    ids.push_back(sample.targets.back());
    ASSIGN_OR_RETURN(const std::string text, TokenText(ids, tokenizer, special));
    return HangingIndent("  ", text);
  }
  ASSIGN_OR_RETURN(const std::string input, TokenText(sample.encoder_tokens, tokenizer, special));
  ASSIGN_OR_RETURN(const std::string target, TokenText(sample.targets, tokenizer, special));
  return absl::StrCat(HangingIndent("  input   ", input), "\n",
                      HangingIndent("  target  ", target));
}

absl::Status ShowSamples(const ShowOptions& options, const JobData& opened, bool json) {
  ASSIGN_OR_RETURN(const Selection selection, options.split
                                                  ? SelectHeldOut(opened, *options.split)
                                                  : SelectStep(opened, options.step.value_or(1)));
  // A job of token files may name a tokenizer that is not there; resolving it has said so.
  const v1::Data& settings = opened.job.data();
  const auto tokenizer =
      json ? nullptr : data::Tokenizer::Open(settings.tokenizer()).value_or(nullptr);

  std::vector<Json> samples;
  data::Sample sample;
  for (int64_t i = 0; i < std::min(selection.count, options.limit.value_or(selection.count)); ++i) {
    ASSIGN_OR_RETURN(const int64_t position, selection.read(i, sample));
    const std::string& source = SourceLabel(selection.sources[sample.source]);
    if (json) {
      samples.push_back(ToJson(sample, position, source));
      continue;
    }
    ASSIGN_OR_RETURN(const std::string text,
                     Describe(sample, tokenizer.get(), settings.special_tokens()));
    PrintResult(absl::StrCat(i == 0 ? "" : "\n", "Sample ", position, ", from token ",
                             sample.first_token, " of ", source, "\n", text));
  }
  if (json)
    PrintResult(Json::Object({selection.heading, {"samples", Json::Array(samples)}}).text());
  return absl::OkStatus();
}

absl::Status ShowDocument(const ShowOptions& options, bool json) {
  ASSIGN_OR_RETURN(const data::Source source, OpenLoneSource(options.path, options.tokenizer));
  const int64_t document = options.document.value_or(0);
  if (document >= source.documents()) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.path, " has ", Plural(source.documents(), "document"),
                     ", counted from 0, and so no document ", document));
  }
  std::array<int64_t, 2> bounds{};
  RETURN_IF_ERROR(source.DocumentStarts(document, absl::MakeSpan(bounds)));
  // One document may be a whole corpus.
  constexpr int64_t kMostTokens = int64_t{1} << 24;
  const int64_t length = bounds[1] - bounds[0];
  std::vector<int64_t> ids(std::min(length, kMostTokens));
  RETURN_IF_ERROR(source.Read(bounds[0], absl::MakeSpan(ids)));
  if (length > kMostTokens) {
    PrintMessage(absl::StrCat("Showing the first ", kMostTokens, " of its ", length, " tokens"));
  }

  std::unique_ptr<data::Tokenizer> tokenizer;
  if (!options.tokenizer.empty()) {
    ASSIGN_OR_RETURN(tokenizer, data::Tokenizer::Open(options.tokenizer));
  }
  ASSIGN_OR_RETURN(const std::string text, TokenText(ids, tokenizer.get(), {}));
  PrintResult(json ? Json::Object({{"document", document},
                                   {"first_token", bounds[0]},
                                   {"length", length},
                                   {"tokens", Ids(ids)},
                                   {"text", tokenizer ? Json(text) : Json()}})
                         .text()
                   : text);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Exit> Show(const ShowOptions& options, bool json) {
  const bool wants_samples = options.step || options.split || options.limit;
  if (!wants_samples && !(options.tokenizer.empty() && NamesJobFile(options.path))) {
    RETURN_IF_ERROR(ShowDocument(options, json));
    return Exit::kSuccess;
  }
  if (options.document) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.path, " is taken for a job file, and --document needs a source; ",
                     "if it is one, give --tokenizer"));
  }
  if (data::DetectFormat(options.path).value_or(data::SourceFormat::kText) ==
      data::SourceFormat::kTokens) {
    return absl::InvalidArgumentError(absl::StrCat(
        options.path, " holds tokens, and only a job file has samples; try --document"));
  }
  const std::optional<JobData> opened = OpenJobData(options.path);
  if (!opened) return Exit::kInvalidInput;
  RETURN_IF_ERROR(ShowSamples(options, *opened, json));
  return Exit::kSuccess;
}

}  // namespace baton::cli
