#include "data/stream.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "data/order.h"
#include "data/source_weights.h"

namespace baton::data {
namespace {

bool SameContent(const v1::SourceFingerprint& a, const v1::SourceFingerprint& b) {
  return a.documents() == b.documents() && a.tokens() == b.tokens() && a.crc32c() == b.crc32c();
}

}  // namespace

int64_t Advance(const v1::StreamChanges& changes, int64_t position, int64_t count) {
  for (const v1::SampleRange& range : changes.skipped()) {
    if (range.end() <= position) continue;
    const int64_t before = std::max<int64_t>(range.begin() - position, 0);
    if (count < before) break;
    count -= before;
    position = range.end();
  }
  return position + count;
}

void Skip(v1::StreamChanges& changes, int64_t begin, int64_t end) {
  std::vector<std::pair<int64_t, int64_t>> ranges = {{begin, end}};
  for (const v1::SampleRange& range : changes.skipped()) {
    ranges.emplace_back(range.begin(), range.end());
  }
  std::ranges::sort(ranges);
  changes.clear_skipped();
  v1::SampleRange* last = nullptr;
  for (const auto& [from, to] : ranges) {
    if (last == nullptr || from > last->end()) {
      last = changes.add_skipped();
      last->set_begin(from);
    }
    last->set_end(std::max(last->end(), to));
  }
}

v1::StreamChanges ChangeBlend(const v1::CheckpointManifest& manifest,
                              const v1::DataFingerprint& sources) {
  const v1::StreamChanges& before = manifest.stream();
  const std::vector<double> weights = SourceWeights(manifest.job().data());
  const Blend blend(weights);
  const bool changed_before = !before.sources().empty();
  const auto key_of = [&](int i) { return changed_before ? before.sources(i).shuffle_key() : i; };
  std::vector<int> unmatched(weights.size());
  int unused_key = 0;
  for (int i = 0; i < std::ssize(unmatched); ++i) {
    unmatched[i] = i;
    unused_key = std::max(unused_key, key_of(i) + 1);
  }

  v1::StreamChanges after = before;
  after.set_blend_start(manifest.samples_consumed());
  after.clear_sources();
  for (const v1::SourceFingerprint& source : sources.sources()) {
    v1::SourceStart& start = *after.add_sources();
    const auto known = std::ranges::find_if(
        unmatched, [&](int i) { return SameContent(manifest.data().sources(i), source); });
    if (known == unmatched.end()) {
      start.set_shuffle_key(unused_key++);
      continue;
    }
    start.set_shuffle_key(key_of(*known));
    start.set_samples((changed_before ? before.sources(*known).samples() : 0) +
                      blend.Count(*known, manifest.samples_consumed() - before.blend_start()));
    unmatched.erase(known);
  }
  return after;
}

}  // namespace baton::data
