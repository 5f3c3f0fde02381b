#include <algorithm>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/arithmetic.h"
#include "data/source_files.h"
#include "data/span_corruption.h"
#include "parameters/declaration.h"
#include "spec/fields.h"
#include "spec/rules.h"
#include "spec/rules_tokens.h"

namespace baton::spec {
namespace {

constexpr std::string_view kSources = "data.sources";
constexpr std::string_view kValidationSources = "data.validation_sources";
constexpr std::string_view kSequenceLength = "data.sequence_length";
constexpr std::string_view kDecoderLength = "data.decoder_length";
constexpr std::string_view kCorruption = "data.span_corruption";

// A validation source's name becomes a metric label.
constexpr int kMostValidationSources = 100;
constexpr size_t kLongestName = 128;

// Checks what each kind of source has, and returns what this one holds.
Content CheckSource(const v1::DataSource& source, std::string_view list, int index,
                    Problems& problems) {
  const auto refuse = [&](std::string_view field, const std::string& message) {
    const std::string key = ItemKey(list, index, field);
    if (problems.Sound({key})) problems.Error(key, message);
  };
  if (source.has_name() && (source.name().empty() || source.name().size() > kLongestName ||
                            std::ranges::any_of(source.name(), absl::ascii_iscntrl))) {
    refuse("name", absl::StrCat("must be one line of 1 to ", kLongestName, " bytes"));
  }
  if (!source.path().starts_with('/')) {
    refuse("path", source.path().empty() ? "is required" : "must be an absolute path");
  }
  if (!problems.Sound({ItemKey(list, index, "path")})) return Content::kUnknown;
  const absl::StatusOr<data::SourceFormat> format = data::DetectFormat(source.path());
  if (!format.ok()) return Content::kUnknown;
  if (*format == data::SourceFormat::kText) return Content::kSomeText;
  if (source.has_text_key()) refuse("text_key", "applies to JSON Lines, and these are token files");
  return Content::kOnlyTokens;
}

// The last part of a path that is more than a pattern and extensions: "code" for code/*.jsonl.gz.
std::string DefaultName(std::filesystem::path path) {
  for (; path.has_relative_path(); path = path.parent_path()) {
    const std::string part = path.filename();
    std::string_view name = std::string_view(part).substr(0, part.find_first_of("*?["));
    for (const char* extension :
         {".gz", ".zst", ".jsonl", ".ndjson", ".jsonlines", ".json", ".txt", ".bin", ".idx"}) {
      absl::ConsumeSuffix(&name, extension);
    }
    name = name.substr(0, name.find_last_not_of("._- ") + 1);
    if (!name.empty()) return std::string(name);
  }
  return "all";
}

void NameValidationSources(v1::Data& data, Problems& problems) {
  if (data.validation_sources_size() > kMostValidationSources) {
    problems.Error(kValidationSources,
                   absl::StrCat("has ", data.validation_sources_size(), " items; the limit is ",
                                kMostValidationSources));
  }
  std::map<std::string, int> named;
  for (int i = 0; i < data.validation_sources_size(); ++i) {
    v1::DataSource& source = *data.mutable_validation_sources(i);
    if (source.has_weight()) {
      problems.Error(ItemKey(kValidationSources, i, "weight"),
                     "has no effect, because each validation source is reported on its own");
    }
    const std::string key = ItemKey(kValidationSources, i, "name");
    if (source.path().empty() || !problems.Sound({key})) continue;
    if (!source.has_name()) source.set_name(DefaultName(source.path()));
    if (const auto [first, fresh] = named.emplace(source.name(), i); !fresh) {
      problems.Error(key, absl::StrCat("`", source.name(), "` is also the name of item ",
                                       first->second, "; give each a `name` of its own"));
    }
  }
}

Content ResolveSources(v1::Data& data, Problems& problems) {
  if (data.sources().empty() && problems.Sound({kSources})) {
    problems.Error(kSources, "is required, such as [{path: corpus.txt}]");
  }
  for (v1::DataSource& source : *data.mutable_sources()) {
    if (!source.has_weight()) source.set_weight(1);
  }
  NameValidationSources(data, problems);

  Content content = data.sources().empty() ? Content::kUnknown : Content::kOnlyTokens;
  for (const auto& [list, sources] : {std::pair(kSources, &data.sources()),
                                      std::pair(kValidationSources, &data.validation_sources())}) {
    for (int i = 0; i < sources->size(); ++i) {
      const Content own = CheckSource(sources->Get(i), list, i, problems);
      if (own != Content::kOnlyTokens && content != Content::kSomeText) content = own;
    }
  }
  if (data.skip_bad_lines() && content == Content::kOnlyTokens) {
    problems.Warning("data.skip_bad_lines", "is not used, because every source is a token file");
  }
  return content;
}

void ResolveSplit(v1::Data& data, Problems& problems) {
  if (!problems.Sound({"data.split"})) return;
  if (data.split().empty()) data.add_split(100);
  if (data.split_size() > 3) {
    problems.Error("data.split", absl::StrCat("has ", data.split_size(),
                                              " shares; give at most 3: "
                                              "train, validation and test"));
  } else if (data.split(0) == 0) {
    problems.Error("data.split", "leaves nothing to train on; the first share must exceed 0");
  }
  while (data.split_size() < 3) data.add_split(0);
}

void RefuseT5Keys(const v1::JobSpec& job, Problems& problems) {
  for (const std::string_view key :
       {kDecoderLength, kCorruption, std::string_view("data.special_tokens.decoder_start"),
        std::string_view("data.special_tokens.first_sentinel"),
        std::string_view("data.special_tokens.sentinels")}) {
    if (IsSet(job, key) && problems.Sound({key})) {
      problems.Error(key, "applies only to `architecture: t5`");
    }
  }
}

// Returns the spans of a full sample, or 0 if they are in doubt.
int64_t ResolveCorruption(v1::Data& data, Problems& problems) {
  if (data.mask_documents()) {
    problems.Error("data.mask_documents", "applies only to `architecture: gpt`");
  }
  v1::SpanCorruption& settings = *data.mutable_span_corruption();
  if (!settings.has_mask_probability()) settings.set_mask_probability(0.15);
  if (!settings.has_mean_span_length()) settings.set_mean_span_length(3);
  if (!settings.has_short_sequence_probability()) settings.set_short_sequence_probability(0);
  if (problems.Sound({kSequenceLength}) && data.sequence_length() < data::kShortestEncoder) {
    problems.Error(kSequenceLength, absl::StrCat("must be at least ", data::kShortestEncoder,
                                                 " for t5: a token, a sentinel and the end"));
  }
  if (!problems.Sound({kSequenceLength, kCorruption, kDecoderLength})) {
    if (!data.has_decoder_length()) problems.Doubt(kDecoderLength);
    return 0;
  }

  // Tensor parallelism divides the rows, and no default may depend on the layout.
  constexpr int64_t kMultiple = 8;
  constexpr int64_t kLongest = 1 << 24;
  const data::SpanCounts counts = data::FitSpans(settings, data.sequence_length());
  const int64_t needed = counts.decoder_length();
  if (needed > kLongest) {
    problems.Error(kDecoderLength, absl::StrCat("would be ", needed, "; the limit is ", kLongest));
  } else if (!data.has_decoder_length()) {
    data.set_decoder_length(static_cast<int>(RoundUp(needed, kMultiple)));
  } else if (data.decoder_length() < needed) {
    problems.Error(kDecoderLength, absl::StrCat(data.decoder_length(), " cannot hold a sample's ",
                                                counts.masked, " masked tokens, its ", counts.spans,
                                                " sentinels and its end; set "
                                                "`data.decoder_length: ",
                                                needed, "`, or mask less"));
  }
  return counts.spans;
}

}  // namespace

void ResolveData(v1::JobSpec& job, Problems& problems) {
  const Content content = ResolveSources(*job.mutable_data(), problems);
  ResolveSplit(*job.mutable_data(), problems);
  int64_t spans = 0;
  if (IsT5(job.model())) {
    spans = ResolveCorruption(*job.mutable_data(), problems);
  } else if (problems.Sound({"model.architecture"})) {
    RefuseT5Keys(job, problems);
  } else if (job.data().has_span_corruption()) {
    problems.Doubt(kCorruption);
  }
  ResolveTokens(job, content, spans, problems);
}

}  // namespace baton::spec
