#include "checkpoint/random_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/stable_hash.h"
#include "base/status_macros.h"

namespace baton::checkpoint {
namespace {

// The C library's log, sin and cos round differently from one CPU to the next, which would give
// ranks on mixed nodes different weights. These series use only exactly rounded operations, and are
// good to a few parts in ten million.

// For 0 < u <= 1.
float Log(float u) {
  // u = m * 2^exponent, with m between sqrt(1/2) and sqrt(2).
  constexpr int32_t kRootOfHalf = 0x3f3504f3;
  const auto bits = std::bit_cast<int32_t>(u);
  const int32_t exponent = (bits - kRootOfHalf) >> 23;
  const auto m = std::bit_cast<float>(bits - exponent * (1 << 23));
  const float s = (m - 1) / (m + 1);
  const float z = s * s;
  return static_cast<float>(exponent) * std::numbers::ln2_v<float> +
         s * (2 + z * (2.F / 3 + z * (2.F / 5 + z * (2.F / 7))));
}

// For |x| <= pi/4.
float Sin(float x) {
  const float z = x * x;
  return x * (1 - z * (1.F / 6 - z * (1.F / 120 - z * (1.F / 5040))));
}
float Cos(float x) {
  const float z = x * x;
  return 1 - z * (1.F / 2 - z * (1.F / 24 - z * (1.F / 720 - z * (1.F / 40320))));
}

constexpr int64_t kBlockPairs = 256;

// Box-Muller: hash number p gives elements 2p and 2p + 1.
void FillPairs(uint64_t key, int64_t first_pair, int64_t pairs, float init_std, float* values) {
  std::array<uint64_t, kBlockPairs> hashes;
  for (int64_t i = 0; i < pairs; ++i) hashes[i] = StableHash(key, first_pair + i);
  for (int64_t i = 0; i < pairs; ++i) {
    const auto high = static_cast<int32_t>(hashes[i] >> 33);
    const auto low = static_cast<int32_t>(hashes[i]);
    const float radius = std::sqrt(-2 * Log((static_cast<float>(high) + 0.5F) * 0x1p-31F));
    // An angle in the quarter of the circle around the x axis; two more bits choose the quarter.
    const float angle =
        (static_cast<float>(low >> 8) + 0.5F) * (std::numbers::pi_v<float> / 4 * 0x1p-23F);
    const float scale = radius * init_std * static_cast<float>(1 - (low & 2));
    const auto x = std::bit_cast<int32_t>(scale * Cos(angle));
    const auto y = std::bit_cast<int32_t>(scale * Sin(angle));
    // Swaps them without a branch, which would keep the loop from being vectorised.
    const int32_t swap = (x ^ y) & -(low & 1);
    values[2 * i] = std::bit_cast<float>(x ^ swap);
    values[2 * i + 1] = std::bit_cast<float>(y ^ swap);
  }
}

void FillNormal(uint64_t key, int64_t first, int64_t count, float init_std, float* destination) {
  std::array<float, 2 * kBlockPairs> values;
  for (int64_t done = 0; done < count;) {
    const int64_t skipped = (first + done) % 2;
    const int64_t taken = std::min(count - done, 2 * kBlockPairs - skipped);
    FillPairs(key, (first + done) / 2, (skipped + taken + 1) / 2, init_std, values.data());
    std::copy_n(values.data() + skipped, taken, destination + done);
    done += taken;
  }
}

}  // namespace

absl::Status RandomWeights::Read(const ParameterDeclaration& parameter, const Box& box,
                                 float* destination) const {
  RETURN_IF_ERROR(CheckBox(parameter, box));
  if (parameter.shape.size() == 1) {
    std::fill_n(destination, box.elements(), parameter.is_gain() ? 1.0F : 0.0F);
    return absl::OkStatus();
  }
  const uint64_t key = StableHash(StableHash(seed_, "weights"), parameter.name);
  ForEachSharedRun(Box::Whole(parameter.shape), box, [&](int64_t from, int64_t to, int64_t count) {
    FillNormal(key, from, count, init_std_, destination + to);
  });
  return absl::OkStatus();
}

}  // namespace baton::checkpoint
