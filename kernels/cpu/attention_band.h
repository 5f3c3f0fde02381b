#ifndef BATON_KERNELS_CPU_ATTENTION_BAND_H_
#define BATON_KERNELS_CPU_ATTENTION_BAND_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "kernels/cpu/row_math.h"
#include "kernels/cpu/sheet.h"
#include "kernels/cpu/strip.h"

namespace baton::kernels::cpu {

inline constexpr int kBandRows = 8 * kStripRows;

// The arithmetic of attention for up to kBandRows consecutive queries of one head. A sheet of
// scores has a row for each of them and a column for each key. Only the columns near the keys that
// a query sees are touched.
template <int kLanes>
class Band {
 public:
  // `first_keys` has the earliest key that each of the queries sees.
  Band(int64_t first_query, std::span<const int32_t> first_keys)
      : first_query_(first_query), first_keys_(first_keys), rows_(std::ssize(first_keys)) {}

  // scores = own x by_key, where the latter has a column for each key.
  void Score(const Sheet& own, const Sheet& by_key, const Sheet& scores) {
    ForEachStrip([&](int64_t row, Keys keys, bool) {
      Multiply({own.Row(row), own.stride(), 1}, by_key.Row(0) + keys.begin, by_key,
               scores.Row(row) + keys.begin, scores, {rows_ - row, keys.size(), own.columns()},
               /*accumulate=*/false);
    });
  }

  // own = scores x by_key, where the latter has a row for each key.
  void Mix(const Sheet& scores, const Sheet& by_key, const Sheet& own) {
    ForEachStrip([&](int64_t row, Keys keys, bool first) {
      Multiply({scores.Row(row) + keys.begin, scores.stride(), 1}, by_key.Row(keys.begin), by_key,
               own.Row(row), own, {rows_ - row, RoundUp(own.columns(), kLanes), keys.size()},
               /*accumulate=*/!first);
    });
  }

  // by_key += transposed scores x own.
  void Spread(const Sheet& scores, const Sheet& own, const Sheet& by_key) {
    const int64_t end = first_query_ + rows_;
    for (int64_t key = first_keys_[0]; key < end; key += kStripRows) {
      const int64_t row = std::max<int64_t>(key - first_query_, 0);
      Multiply({scores.Row(row) + key, 1, scores.stride()}, own.Row(row), own, by_key.Row(key),
               by_key, {end - key, RoundUp(own.columns(), kLanes), rows_ - row},
               /*accumulate=*/true);
    }
  }

  struct Softmax {
    float log_sum_exp;
    // Of the row, which is left undivided.
    float total;
  };

  Softmax Exponentiate(int64_t row, float scale, const Sheet& scores) const {
    float* values = scores.Row(row);
    const Keys keys = Near(row, row + 1);
    std::array<float, Sheet::kUnit> lanes;
    lanes.fill(kHidden);
    ForEachKey(keys, [&, seen = Seen(row)](int key, int lane) {
      const float score = values[key] = seen(key) ? values[key] * scale : kHidden;
      lanes[lane] = score > lanes[lane] ? score : lanes[lane];
    });
    const float largest = Largest(lanes.data(), Sheet::kUnit);
    const float total = Sum(keys.size(), [=, near = values + keys.begin](int64_t i) {
      return near[i] = Exp(near[i] - largest);
    });
    ClearAround(keys, values);
    return {LogSumExp(largest, total), total};
  }

  // Turns the scores into probabilities, and the probabilities' gradients into the scores'.
  void Differentiate(int64_t row, float scale, float log_sum_exp, const Sheet& scores,
                     const Sheet& gradients) const {
    float* values = scores.Row(row);
    float* slopes = gradients.Row(row);
    const Keys keys = Near(row, row + 1);
    const float mean = Sum(keys.size(), [=, seen = Seen(row)](int64_t i) {
      const int64_t key = keys.begin + i;
      values[key] = Exp(seen(static_cast<int>(key)) ? values[key] * scale - log_sum_exp : kHidden);
      return values[key] * slopes[key];
    });
    ForEachKey(keys,
               [=](int key, int) { slopes[key] = values[key] * (slopes[key] - mean) * scale; });
    ClearAround(keys, values);
    ClearAround(keys, slopes);
  }

 private:
  static constexpr float kHidden = -std::numeric_limits<float>::infinity();
  // The band's strips take turns on this many keys, which then stay in the cache.
  static constexpr int64_t kKeysAtOnce = 256;

  struct Keys {
    int64_t begin, end;
    int64_t size() const { return end - begin; }
  };

  // Those that the rows see, in whole units.
  Keys Near(int64_t row, int64_t end) const {
    return {first_keys_[row] / Sheet::kUnit * Sheet::kUnit,
            RoundUp(first_query_ + std::min(end, rows_), Sheet::kUnit)};
  }

  auto Seen(int64_t row) const {
    return [first = first_keys_[row], last = static_cast<int>(first_query_ + row)](int key) {
      return static_cast<unsigned>(key - first) <= static_cast<unsigned>(last - first);
    };
  }

  template <typename Visit>
  static void ForEachKey(Keys keys, const Visit& visit) {
    for (int unit = keys.begin; unit < keys.end; unit += Sheet::kUnit) {
#pragma omp simd
      for (int lane = 0; lane < Sheet::kUnit; ++lane) visit(unit + lane, lane);
    }
  }

  // The products read a row as far as the band's other rows reach.
  void ClearAround(Keys keys, float* values) const {
    const Keys all = Near(0, rows_);
    std::fill(values + all.begin, values + keys.begin, 0.0F);
    std::fill(values + keys.end, values + all.end, 0.0F);
  }

  // Calls `visit(the strip's first row, some of its keys, whether they are its first)`.
  template <typename Visit>
  void ForEachStrip(const Visit& visit) const {
    const Keys all = Near(0, rows_);
    for (int64_t from = all.begin; from < all.end; from += kKeysAtOnce) {
      for (int64_t row = 0; row < rows_; row += kStripRows) {
        const Keys near = Near(row, row + kStripRows);
        const Keys keys{std::max(near.begin, from), std::min(near.end, from + kKeysAtOnce)};
        if (keys.size() > 0) visit(row, keys, keys.begin == near.begin);
      }
    }
  }

  struct Left {
    const float* data;
    int64_t row_step, depth_step;
  };
  struct Size {
    int64_t rows_left, columns, depth;
  };

  // `b` and `out` lie in the sheets that follow them.
  void Multiply(const Left& a, const float* b, const Sheet& of_b, float* out, const Sheet& of_out,
                const Size& size, bool accumulate) {
    Strip strip{.a = {},
                .a_step = a.depth_step,
                .b = b,
                .b_step = of_b.stride(),
                .tile_step = kTileColumns<kLanes>,
                .out = out,
                .out_stride = of_out.stride(),
                .rows = std::min<int64_t>(size.rows_left, kStripRows),
                .columns = size.columns,
                .depth = size.depth,
                .accumulate = accumulate};
    for (int row = 0; row < kStripRows; ++row) {
      strip.a[row] = a.data + (row < strip.rows ? row : 0) * a.row_step;
    }
    MultiplyStrip<kLanes>(strip, idle_);
  }

  int64_t first_query_;
  std::span<const int32_t> first_keys_;
  int64_t rows_;
  Prefetchers idle_;
};

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_ATTENTION_BAND_H_
