#include "worker/engine/inference/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/stable_hash.h"

namespace baton::engine {
namespace {

// The `count` likeliest tokens, likeliest first.
std::vector<int32_t> Likeliest(std::span<const float> logits, size_t count) {
  std::vector<int32_t> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto likelier = [&](int32_t a, int32_t b) {
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
  };
  if (count < tokens.size()) {
    std::ranges::nth_element(tokens, tokens.begin() + count, likelier);
    tokens.resize(count);
  }
  std::ranges::sort(tokens, likelier);
  return tokens;
}

// In [0, 1).
double Uniform(int64_t seed, int64_t position) {
  return UnitInterval(StableHash(Mix(seed), position));
}

}  // namespace

absl::StatusOr<int32_t> ChooseToken(std::span<const float> logits, const v1::Sampling& sampling,
                                    int64_t position) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    return absl::OutOfRangeError("the model's logits are not finite");
  }
  const auto best = std::ranges::max_element(logits);
  if (sampling.temperature() == 0) return static_cast<int32_t>(best - logits.begin());

  const std::vector<int32_t> tokens =
      Likeliest(logits, sampling.top_k() > 0 ? sampling.top_k() : logits.size());
  std::vector<double> running_sums;
  running_sums.reserve(tokens.size());
  double sum = 0;
  for (const int32_t token : tokens) {
    sum += std::exp((static_cast<double>(logits[token]) - *best) / sampling.temperature());
    running_sums.push_back(sum);
  }
  if (sampling.top_p() > 0) sum = *std::ranges::lower_bound(running_sums, sampling.top_p() * sum);
  const auto drawn =
      std::ranges::lower_bound(running_sums, Uniform(sampling.seed(), position) * sum);
  return tokens[drawn - running_sums.begin()];
}

}  // namespace baton::engine
