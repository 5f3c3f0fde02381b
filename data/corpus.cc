#include "data/corpus.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/stable_hash.h"
#include "base/status_macros.h"
#include "data/in_parallel.h"
#include "data/source_files.h"
#include "data/source_weights.h"
#include "data/text_file.h"

namespace baton::data {
namespace {

// Resolving a job gives the user better messages for these; this keeps the arithmetic safe.
absl::Status CheckSettings(const v1::Data& data) {
  const auto are_shares = [](const std::vector<double>& values) {
    return std::ranges::all_of(values, [](double v) { return std::isfinite(v) && v >= 0; }) &&
           std::ranges::any_of(values, [](double v) { return v > 0; });
  };
  const std::vector<double> split = SplitShares(data);
  if (data.sequence_length() > 0 && are_shares(SourceWeights(data)) &&
      data.split_size() <= kSplits && are_shares(split) && split[0] > 0) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "data needs a positive sequence_length, a source of positive weight and a train split");
}

absl::StatusOr<std::shared_ptr<const Source>> OpenSource(const v1::DataSource& settings,
                                                         const v1::Data& data, int32_t vocab_size) {
  const std::string& path = settings.path();
  ASSIGN_OR_RETURN(const SourceFiles files, FindSourceFiles(path));
  const int sharing = std::max(1, data.sources_size() + data.validation_sources_size());
  ASSIGN_OR_RETURN(Source source, Source::Open(files, vocab_size, TextOptionsOf(data, settings),
                                               Source::kIndexBudget / sharing));
  // Tokenizing gives even an empty document its end.
  if (source.tokens() == (files.format == SourceFormat::kText ? source.documents() : 0)) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is empty"));
  }
  return std::make_shared<const Source>(std::move(source));
}

absl::StatusOr<Corpus::SplitSource> OpenSplitSource(const v1::DataSource& settings,
                                                    const v1::Data& data, const Sampler& sampler,
                                                    int32_t vocab_size) {
  ASSIGN_OR_RETURN(std::shared_ptr<const Source> source, OpenSource(settings, data, vocab_size));
  const absl::StatusOr<Splits> splits = CutSplits(*source, data, sampler);
  if (!splits.ok()) return WithContext(splits.status(), settings.path());
  ASSIGN_OR_RETURN(const uint32_t checksum, source->Checksum());
  return Corpus::SplitSource{std::move(source), *splits, checksum};
}

// The code of the first failure, and a line for each.
absl::Status Combine(const std::vector<absl::Status>& statuses) {
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string message;
  for (const absl::Status& status : statuses) {
    if (status.ok()) continue;
    if (message.empty()) code = status.code();
    absl::StrAppend(&message, message.empty() ? "" : "\n", status.message());
  }
  return {code, message};
}

}  // namespace

absl::StatusOr<std::unique_ptr<SampleSet>> OpenHeldOut(const v1::DataSource& source,
                                                       const v1::Data& data, int32_t vocab_size) {
  ASSIGN_OR_RETURN(std::shared_ptr<const Source> opened, OpenSource(source, data, vocab_size));
  // It checks the ids now, and not after hours of training.
  RETURN_IF_ERROR(opened->Checksum().status());
  const TokenRange all = {0, opened->tokens()};
  Sampler sampler(data);
  if (sampler.Count(all) == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        source.path(), " has ", all.size(), " tokens, and one sample takes ", sampler.shortest()));
  }
  return std::make_unique<SampleSet>(source.name(), std::move(sampler),
                                     std::vector<SampleSet::Part>{{std::move(opened), all}});
}

absl::StatusOr<std::unique_ptr<Corpus>> Corpus::Open(const v1::Data& data, int64_t seed,
                                                     int32_t vocab_size,
                                                     std::vector<absl::Status>* source_statuses) {
  if (source_statuses != nullptr) {
    source_statuses->assign(data.sources_size() + data.validation_sources_size(), absl::OkStatus());
  }
  RETURN_IF_ERROR(CheckSettings(data));
  Sampler sampler(data);

  std::vector<absl::Status> statuses;
  const auto keep = [&statuses](auto results, auto& list) {
    for (auto& opened : results) {
      statuses.push_back(opened.status());
      if (opened.ok()) list.push_back(*std::move(opened));
    }
  };
  const auto open_training = [&](int i) {
    return OpenSplitSource(data.sources(i), data, sampler, vocab_size);
  };
  const auto open_held_out = [&](int i) {
    return OpenHeldOut(data.validation_sources(i), data, vocab_size);
  };
  std::vector<SplitSource> sources;
  std::vector<std::unique_ptr<SampleSet>> held_out;
  keep(OpenInParallel(data.sources_size(), open_training), sources);
  keep(OpenInParallel(data.validation_sources_size(), open_held_out), held_out);
  if (source_statuses != nullptr) *source_statuses = statuses;
  RETURN_IF_ERROR(Combine(statuses));
  return std::unique_ptr<Corpus>(
      new Corpus(data, seed, std::move(sampler), std::move(sources), std::move(held_out)));
}

Corpus::Corpus(const v1::Data& data, int64_t seed, Sampler sampler,
               std::vector<SplitSource> sources,
               std::vector<std::unique_ptr<SampleSet>> validation_sources)
    : shuffle_(data.shuffle()),
      seed_(seed),
      sampler_(std::move(sampler)),
      weights_(SourceWeights(data)),
      blend_(weights_),
      sources_(std::move(sources)),
      validation_sources_(std::move(validation_sources)),
      validation_(HeldOut(Split::kValidation)),
      test_(HeldOut(Split::kTest)) {
  for (const SplitSource& opened : sources_) {
    v1::SourceFingerprint& fingerprint = *fingerprint_.add_sources();
    fingerprint.set_documents(opened.source->documents());
    fingerprint.set_tokens(opened.source->tokens());
    fingerprint.set_crc32c(opened.checksum);
  }
}

SampleSet Corpus::HeldOut(Split split) const {
  std::vector<SampleSet::Part> parts;
  parts.reserve(sources_.size());
  for (size_t i = 0; i < sources_.size(); ++i) {
    parts.push_back({sources_[i].source, sources_[i].splits[split], weights_[i]});
  }
  return {std::string(kSplitNames[static_cast<int>(split)]), sampler_, std::move(parts)};
}

int64_t Corpus::samples(Split split) const {
  int64_t total = 0;
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (weights_[i] > 0) total += sampler_.Count(sources_[i].splits[split]);
  }
  return total;
}

absl::Status Corpus::ReadTraining(const v1::StreamChanges& changes, int64_t position,
                                  Sample& sample) const {
  if (position < changes.blend_start()) {
    return absl::OutOfRangeError(absl::StrCat("there is no sample ", position));
  }
  auto [source, drawn] = blend_.At(position - changes.blend_start());
  int key = source;
  if (source < changes.sources_size()) {
    drawn += changes.sources(source).samples();
    key = changes.sources(source).shuffle_key();
  }
  const TokenRange range = sources_[source].splits[Split::kTrain];
  const int64_t size = sampler_.Count(range);
  const int64_t index =
      shuffle_ ? Permutation(size, seed_, key, drawn / size)(drawn % size) : drawn % size;
  sample.source = source;
  return sampler_.ReadTraining(*sources_[source].source, range, index,
                               StableHash(StableHash(seed_, "spans"), position), sample);
}

int64_t Corpus::Drawn(const v1::StreamChanges& changes, int source, int64_t position) const {
  const int64_t before = source < changes.sources_size() ? changes.sources(source).samples() : 0;
  return before + blend_.Count(source, position - changes.blend_start());
}

std::vector<std::string> FingerprintDifferences(const v1::DataFingerprint& saved,
                                                const v1::DataFingerprint& current) {
  if (saved.sources_size() != current.sources_size()) {
    return {absl::StrCat("the number of sources was ", saved.sources_size(), " and is now ",
                         current.sources_size())};
  }
  std::vector<std::string> differences;
  for (int i = 0; i < saved.sources_size(); ++i) {
    const v1::SourceFingerprint& before = saved.sources(i);
    const v1::SourceFingerprint& now = current.sources(i);
    const std::string name = absl::StrCat("data.sources[", i, "]");
    if (before.tokens() != now.tokens() || before.documents() != now.documents()) {
      differences.push_back(absl::StrCat(name, " had ", before.tokens(), " tokens in ",
                                         before.documents(), " documents, and now has ",
                                         now.tokens(), " in ", now.documents()));
    } else if (before.crc32c() != now.crc32c()) {
      differences.push_back(absl::StrCat(name, " has the same size but other content"));
    }
  }
  return differences;
}

}  // namespace baton::data
