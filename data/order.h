#ifndef BATON_DATA_ORDER_H_
#define BATON_DATA_ORDER_H_

#include <cstdint>
#include <vector>

#include "absl/numeric/int128.h"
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

 private:
  std::vector<absl::int128> weight_before_;
};

}  // namespace baton::data

#endif  // BATON_DATA_ORDER_H_
