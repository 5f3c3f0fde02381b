#include "preflight/job_data.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "checkpoint/resume_points.h"
#include "data/source_files.h"
#include "data/stream.h"
#include "preflight/resume.h"

namespace baton::preflight {
namespace {

struct SourcePath {
  std::string key;
  std::string path;
};

// In the order of Corpus::Open's statuses.
std::vector<SourcePath> SourcePaths(const v1::Data& data) {
  std::vector<SourcePath> paths;
  paths.reserve(data.sources_size() + data.validation_sources_size());
  for (int i = 0; i < data.sources_size(); ++i) {
    paths.push_back({spec::ItemKey("data.sources", i, "path"), data.sources(i).path()});
  }
  for (int i = 0; i < data.validation_sources_size(); ++i) {
    paths.push_back(
        {spec::ItemKey("data.validation_sources", i, "path"), data.validation_sources(i).path()});
  }
  return paths;
}

}  // namespace

std::unique_ptr<data::Corpus> OpenData(const v1::JobSpec& job, spec::Problems& problems) {
  const v1::Data& data = job.data();
  const std::vector<SourcePath> paths = SourcePaths(data);
  if (!problems.Sound({"data.sources", "data.validation_sources", "data.tokenizer",
                       "data.sequence_length", "data.decoder_length", "data.span_corruption",
                       "data.special_tokens", "data.split", "model.vocab_size"})) {
    // The files can still be looked for.
    for (const auto& [key, path] : paths) {
      if (problems.Sound({key})) problems.Check(key, data::FindSourceFiles(path).status());
    }
    return nullptr;
  }
  std::vector<absl::Status> statuses;
  absl::StatusOr<std::unique_ptr<data::Corpus>> corpus =
      data::Corpus::Open(data, job.seed(), job.model().vocab_size(), &statuses);
  if (!corpus.ok()) {
    for (size_t i = 0; i < statuses.size(); ++i) problems.Check(paths[i].key, statuses[i]);
    if (std::ranges::all_of(statuses, &absl::Status::ok)) problems.Check("data", corpus.status());
    return nullptr;
  }
  auto warn_of_skips = [&, next = paths.begin()](const data::Source& source) mutable {
    const std::string& key = next++->key;
    if (const auto& [count, first] = source.skipped_lines(); count > 0) {
      problems.Warning(key, absl::StrCat("skips ", count,
                                         count == 1 ? " bad line: " : " bad lines, first ", first));
    }
  };
  for (const auto& training : (*corpus)->sources()) warn_of_skips(*training.source);
  for (const auto& set : (*corpus)->validation_sources()) warn_of_skips(*set->parts()[0].source);
  if (data.split(2) > 0 && (*corpus)->test().size() == 0) {
    problems.Warning("data.split", "the test split holds no whole sample, so it is not evaluated");
  }
  return *std::move(corpus);
}

void StreamPlan::Resume(const v1::CheckpointManifest& manifest) {
  const v1::DataFingerprint& content = corpus_.fingerprint();
  const auto moves_samples = [](const Difference& difference) {
    return difference.key == "seed" || difference.key.starts_with("data.");
  };
  if (std::ranges::any_of(ResumeDifferences(job_, &content, manifest), moves_samples)) return;
  changes_ = BlendDifferences(job_, &content, manifest).empty()
                 ? manifest.stream()
                 : data::ChangeBlend(manifest, content);
  step_ = manifest.step();
  position_ = manifest.samples_consumed();
  batch_size_ = manifest.job().training().global_batch_size();
}

void StreamPlan::ResumeLatest() {
  auto points = checkpoint::ResumePoints::List(job_.checkpoint());
  if (!points.ok()) return;
  if (const auto reader = points->Next(); reader.ok() && *reader != nullptr) {
    Resume((*reader)->manifest());
  }
}

absl::StatusOr<StreamPlan::Step> StreamPlan::Locate(int64_t step) const {
  if (step > step_) {
    const int64_t size = job_.training().global_batch_size();
    return Step{data::Advance(changes_, position_, (step - step_ - 1) * size), size};
  }
  const bool one_batch_size =
      data::Advance(changes_, 0, step_ * batch_size_) == data::Advance(changes_, position_, 0);
  const int64_t first = data::Advance(changes_, 0, (step - 1) * batch_size_);
  if (one_batch_size && first >= changes_.blend_start()) return Step{first, batch_size_};
  return absl::InvalidArgumentError(absl::StrCat(
      "the samples of step ", step, " are no longer known, because the ",
      one_batch_size ? "blend" : "batch size", " has changed; the steps after ", step_, " are"));
}

DataUse StreamPlan::Use() const {
  const int64_t steps_left = std::max<int64_t>(job_.training().steps() - step_, 0);
  const int64_t end =
      data::Advance(changes_, position_, steps_left * job_.training().global_batch_size());
  double total_weight = 0;
  for (const v1::DataSource& source : job_.data().sources()) total_weight += source.weight();

  DataUse use;
  const data::Sampler& sampler = corpus_.sampler();
  use.sample_tokens = sampler.stride();
  for (int i = 0; i < std::ssize(corpus_.sources()); ++i) {
    const auto& [source, splits, checksum] = corpus_.sources()[i];
    use.sources.push_back({.files = source->files(),
                           .documents = source->documents(),
                           .tokens = source->tokens(),
                           .train_samples = sampler.Count(splits[data::Split::kTrain]),
                           .validation_samples = sampler.Count(splits[data::Split::kValidation]),
                           .test_samples = sampler.Count(splits[data::Split::kTest]),
                           .share = job_.data().sources(i).weight() / total_weight,
                           .samples_drawn = corpus_.Drawn(changes_, i, end)});
  }
  for (const auto& set : corpus_.validation_sources())
    use.validation_sources.push_back(set->size());
  return use;
}

}  // namespace baton::preflight
