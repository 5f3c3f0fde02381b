#ifndef BATON_DATA_ORDER_H_
#define BATON_DATA_ORDER_H_

#include <cstdint>
#include <set>
#include <tuple>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"

namespace baton::data {

// The order of samples. A checkpoint stores only a position in it, so nothing here may ever change.

// Whole numbers in the ratio of `shares`, which are finite and not negative. Decimals as people
// write them stay exact: 0.7 of 10 documents is 7, not 6.99. Only 0 becomes 0.
std::vector<int64_t> WholeShares(absl::Span<const double> shares);

// A random permutation of [0, size) that takes no memory.
class Permutation {
 public:
  Permutation(int64_t size, int64_t seed, int64_t source, int64_t epoch);

  int64_t operator()(int64_t index) const;

 private:
  uint64_t size_;
  uint64_t key_;
  int half_bits_;
};

// Interleaves sources by weight. In every prefix, each source's count is within half a sample for
// each halving of the list of sources of its exact share.
class Blend {
 public:
  // At least one weight is positive.
  explicit Blend(absl::Span<const double> weights);

  struct Draw {
    int source;
    // How many earlier positions drew from the same source.
    int64_t index;
  };
  Draw At(int64_t position) const;
  // How many of the first `positions` draw from `source`.
  int64_t Count(int source, int64_t positions) const;

 private:
  // Of the first n draws from the sources [begin, end), those from [begin, middle).
  int64_t TakenByFirst(int begin, int middle, int end, int64_t n) const;

  std::vector<absl::int128> weight_before_;
};

// Gives each sample of each source once: by weight while the sources last, and then from those that
// are left. Thread-safe. It remembers the positions up to the highest that was asked for.
class SinglePass {
 public:
  SinglePass(absl::Span<const double> weights, std::vector<int64_t> sizes);

  // `position` is below the summed sizes of the sources that have a weight.
  Blend::Draw At(int64_t position) const;

 private:
  // When a source's next sample is due, and the sample.
  using Turn = std::tuple<double, int, int64_t>;

  void Offer(int source, int64_t index) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::vector<int64_t> weights_;
  const std::vector<int64_t> sizes_;
  mutable absl::Mutex mutex_;
  mutable std::set<Turn> turns_ ABSL_GUARDED_BY(mutex_);
  mutable std::vector<Blend::Draw> order_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace baton::data

#endif  // BATON_DATA_ORDER_H_
