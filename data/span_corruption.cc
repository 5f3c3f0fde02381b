#include "data/span_corruption.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "absl/numeric/int128.h"
#include "base/stable_hash.h"

namespace baton::data {
namespace {

// Halves go to the even number, as in T5's own code.
int64_t Round(double value) { return static_cast<int64_t>(std::nearbyint(value)); }

// Uniform in [0, bound).
int64_t Below(int64_t bound, uint64_t hash) {
  return static_cast<int64_t>(absl::Uint128High64(absl::uint128(hash) * bound));
}

// The lengths of `parts` pieces of `total` tokens, every division being as likely. No piece is
// empty, unless it is the only one.
std::vector<int64_t> Divide(int64_t total, int64_t parts, uint64_t key) {
  std::vector<int64_t> lengths;
  int64_t begin = 0;
  for (int64_t cut = 1; cut < total; ++cut) {
    const int64_t cuts_left = parts - 1 - std::ssize(lengths);
    if (Below(total - cut, StableHash(key, cut)) >= cuts_left) continue;
    lengths.push_back(cut - begin);
    begin = cut;
  }
  lengths.push_back(total - begin);
  return lengths;
}

}  // namespace

SpanCounts CountSpans(const v1::SpanCorruption& settings, int64_t text_length) {
  const int64_t masked = std::max<int64_t>(
      1, std::min(Round(static_cast<double>(text_length) * settings.mask_probability()),
                  text_length - 1));
  const int64_t kept = text_length - masked;
  // A kept token stands before each span.
  const int64_t spans =
      std::min({Round(static_cast<double>(masked) / settings.mean_span_length()), masked, kept});
  return {.kept = kept, .masked = masked, .spans = std::max<int64_t>(1, spans)};
}

SpanCounts FitSpans(const v1::SpanCorruption& settings, int64_t encoder_length) {
  constexpr int64_t kLongestText = int64_t{1} << 40;
  const auto fits = [&](int64_t length) {
    return CountSpans(settings, length).encoder_length() <= encoder_length;
  };
  const auto lengths = std::views::iota(int64_t{2}, kLongestText);
  return CountSpans(settings, *std::ranges::partition_point(lengths, fits) - 1);
}

int64_t DrawLength(const v1::SpanCorruption& settings, int64_t length, uint64_t key) {
  constexpr int64_t kShortest = 2;
  const double draw = UnitInterval(StableHash(key, "short"));
  if (length <= kShortest || draw >= settings.short_sequence_probability()) return length;
  return kShortest + Below(length - kShortest, StableHash(key, "length"));
}

void CorruptSpans(const v1::Data& data, absl::Span<const int64_t> text, uint64_t key,
                  Sample& sample) {
  const v1::SpecialTokens& special = data.special_tokens();
  const SpanCounts counts = CountSpans(data.span_corruption(), std::ssize(text));
  const std::vector<int64_t> kept = Divide(counts.kept, counts.spans, StableHash(key, "kept"));
  const std::vector<int64_t> masked =
      Divide(counts.masked, counts.spans, StableHash(key, "masked"));
  const auto take = [&text](int64_t count, std::vector<int64_t>& side) {
    side.insert(side.end(), text.begin(), text.begin() + count);
    text.remove_prefix(count);
  };

  sample.encoder_tokens.clear();
  sample.targets.clear();
  for (int64_t span = 0; span < counts.spans; ++span) {
    take(kept[span], sample.encoder_tokens);
    sample.encoder_tokens.push_back(special.first_sentinel() - span);
    sample.targets.push_back(special.first_sentinel() - span);
    take(masked[span], sample.targets);
  }
  sample.tokens.assign(1, special.decoder_start());
  sample.tokens.insert(sample.tokens.end(), sample.targets.begin(), sample.targets.end());
  sample.encoder_tokens.push_back(special.end_of_document());
  sample.targets.push_back(special.end_of_document());

  sample.encoder_tokens.resize(data.sequence_length(), kPadding);
  sample.tokens.resize(data.decoder_length(), kPadding);
  sample.targets.resize(data.decoder_length(), kPadding);
}

}  // namespace baton::data
