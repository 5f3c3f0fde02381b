#include "preflight/resume.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "data/corpus.h"
#include "data/source_weights.h"
#include "spec/fields.h"

namespace baton::preflight {
namespace {

// The decoder's length is not among them, because it only adds padding.
constexpr std::string_view kCorruptionKeys[] = {
    "data.span_corruption.mask_probability",
    "data.span_corruption.mean_span_length",
    "data.span_corruption.short_sequence_probability",
    "data.special_tokens.end_of_document",
    "data.special_tokens.decoder_start",
    "data.special_tokens.first_sentinel",
};

// Only proportions matter: [9, 1, 0] is [90, 10, 0].
bool SameShares(std::span<const double> a, std::span<const double> b) {
  const double sum_a = std::reduce(a.begin(), a.end());
  const double sum_b = std::reduce(b.begin(), b.end());
  return std::ranges::equal(a, b, [&](double x, double y) {
    return std::abs(x / sum_a - y / sum_b) <= 1e-12 * x / sum_a;
  });
}

std::string ListText(std::span<const double> numbers) {
  return absl::StrCat("[", absl::StrJoin(numbers, ", "), "]");
}

std::string Changed(std::string_view now, std::string_view before) {
  return absl::StrCat("is ", now, ", but the checkpoint has ", before);
}

}  // namespace

std::vector<std::string> BlendDifferences(const v1::JobSpec& resolved,
                                          const v1::DataFingerprint* data,
                                          const v1::CheckpointManifest& manifest) {
  std::vector<std::string> differences;
  if (data != nullptr) differences = data::FingerprintDifferences(manifest.data(), *data);
  const std::vector<double> weights = data::SourceWeights(resolved.data());
  const std::vector<double> saved = data::SourceWeights(manifest.job().data());
  if (weights.size() == saved.size() && !SameShares(weights, saved)) {
    differences.insert(differences.begin(),
                       absl::StrCat("the weights are ", ListText(weights),
                                    ", but the checkpoint has ", ListText(saved)));
  }
  return differences;
}

std::vector<Difference> ResumeDifferences(const v1::JobSpec& resolved,
                                          const v1::DataFingerprint* data,
                                          const v1::CheckpointManifest& manifest) {
  v1::JobSpec saved = manifest.job();
  *saved.mutable_model() = spec::WithWholeShape(saved.model());
  v1::JobSpec current = resolved;
  *current.mutable_model() = spec::WithWholeShape(current.model());
  std::vector<Difference> differences;
  const auto compare = [&](std::string_view key) {
    const std::string now = spec::ValueText(current, key).value_or("none");
    const std::string before = spec::ValueText(saved, key).value_or("none");
    if (now != before) differences.push_back({std::string(key), Changed(now, before)});
  };

  for (const std::string_view key : spec::kShapeKeys) compare(key);
  compare("data.sequence_length");
  compare("data.shuffle");
  const bool corrupts = resolved.data().has_span_corruption() && saved.data().has_span_corruption();
  if (corrupts) std::ranges::for_each(kCorruptionKeys, compare);
  // Otherwise the seed decides no sample.
  if (corrupts || (resolved.data().shuffle() && saved.data().shuffle())) compare("seed");

  const auto& split = resolved.data().split();
  if (!SameShares(split, saved.data().split())) {
    differences.push_back({"data.split", Changed(ListText(split), ListText(saved.data().split()))});
  }
  if (!resolved.checkpoint().allow_new_blend()) {
    for (const std::string& line : BlendDifferences(resolved, data, manifest)) {
      differences.push_back(
          {"data.sources",
           absl::StrCat(line, "; if that is meant, set `checkpoint.allow_new_blend: true`")});
    }
  }
  if (resolved.training().steps() < manifest.step()) {
    differences.push_back(
        {"training.steps", absl::StrCat("is ", resolved.training().steps(),
                                        ", but the checkpoint is at step ", manifest.step())});
  }
  return differences;
}

absl::Status CheckResumable(const v1::JobSpec& resolved, const v1::DataFingerprint& data,
                            const v1::CheckpointManifest& manifest) {
  const std::vector<Difference> differences = ResumeDifferences(resolved, &data, manifest);
  if (differences.empty()) return absl::OkStatus();
  std::string message = absl::StrCat("cannot resume from ", resolved.checkpoint().directory(),
                                     "; restore these settings, or choose another directory:");
  for (const Difference& difference : differences) {
    absl::StrAppend(&message, "\n", difference.key, ": ", difference.message);
  }
  return absl::InvalidArgumentError(message);
}

}  // namespace baton::preflight
