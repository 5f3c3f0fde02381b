#include "data/order.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/stable_hash.h"

namespace baton::data {

std::vector<int64_t> WholeShares(absl::Span<const double> shares) {
  // Scales by powers of ten until the largest has twelve digits, far above any rounding error.
  std::vector<double> scaled(shares.begin(), shares.end());
  const double& largest = *std::ranges::max_element(scaled);
  while (largest > 1e12) {
    for (double& share : scaled) share /= 10;
  }
  while (largest > 0 && largest <= 1e11) {
    for (double& share : scaled) share *= 10;
  }
  std::vector<int64_t> whole(shares.size());
  for (size_t i = 0; i < shares.size(); ++i) {
    if (shares[i] > 0) whole[i] = std::max<int64_t>(1, std::llround(scaled[i]));
  }
  return whole;
}

// Halves of fewer than three bits mix too poorly.
Permutation::Permutation(int64_t size, int64_t seed, int64_t source, int64_t epoch)
    : size_(size),
      key_(StableHash(StableHash(StableHash(seed, "shuffle"), source), epoch)),
      half_bits_(std::max(3, (std::bit_width(size_ - 1) + 1) / 2)) {}

int64_t Permutation::operator()(int64_t index) const {
  // A Feistel network permutes a power of four; repeating it until the value is in range permutes
  // the range.
  constexpr int kRounds = 8;
  const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
  uint64_t value = index;
  do {
    uint64_t left = value >> half_bits_;
    uint64_t right = value & mask;
    for (int round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (StableHash(key_, right * kRounds + round) & mask));
    }
    value = left << half_bits_ | right;
  } while (value >= size_);
  return static_cast<int64_t>(value);
}

Blend::Blend(absl::Span<const double> weights) : weight_before_{0} {
  for (const int64_t weight : WholeShares(weights)) {
    weight_before_.push_back(weight_before_.back() + weight);
  }
}

Blend::Draw Blend::At(int64_t position) const {
  // Of the first n positions, the first half of the sources gets n times its share, rounded. That
  // says which half has this position, and where in the half's own order; then halve again.
  int begin = 0;
  int end = static_cast<int>(weight_before_.size()) - 1;
  while (end - begin > 1) {
    const int middle = (begin + end) / 2;
    const int64_t before = TakenByFirst(begin, middle, end, position);
    if (TakenByFirst(begin, middle, end, position + 1) > before) {
      position = before;
      end = middle;
    } else {
      position -= before;
      begin = middle;
    }
  }
  return {begin, position};
}

int64_t Blend::Count(int source, int64_t positions) const {
  int begin = 0;
  int end = static_cast<int>(weight_before_.size()) - 1;
  while (end - begin > 1 && positions > 0) {
    const int middle = (begin + end) / 2;
    const int64_t first = TakenByFirst(begin, middle, end, positions);
    positions = source < middle ? first : positions - first;
    (source < middle ? end : begin) = middle;
  }
  return positions;
}

int64_t Blend::TakenByFirst(int begin, int middle, int end, int64_t n) const {
  const absl::int128 first = weight_before_[middle] - weight_before_[begin];
  const absl::int128 total = weight_before_[end] - weight_before_[begin];
  return static_cast<int64_t>((n * first + total / 2) / total);
}

SinglePass::SinglePass(absl::Span<const double> weights, std::vector<int64_t> sizes)
    : weights_(WholeShares(weights)), sizes_(std::move(sizes)) {
  absl::MutexLock lock(mutex_);
  for (int source = 0; source < std::ssize(sizes_); ++source) Offer(source, 0);
}

void SinglePass::Offer(int source, int64_t index) const {
  if (weights_[source] == 0 || index == sizes_[source]) return;
  turns_.emplace((index + 0.5) / weights_[source], source, index);
}

Blend::Draw SinglePass::At(int64_t position) const {
  absl::MutexLock lock(mutex_);
  while (std::ssize(order_) <= position) {
    const auto [due, source, index] = turns_.extract(turns_.begin()).value();
    order_.push_back({source, index});
    Offer(source, index + 1);
  }
  return order_[position];
}

}  // namespace baton::data
