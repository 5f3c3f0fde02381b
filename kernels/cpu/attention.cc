#include "kernels/cpu/attention.h"

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/cpu/attention_band.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/pointers.h"
#include "kernels/cpu/sheet.h"

namespace baton::kernels::cpu {
namespace {

// One head of one sample, in a tensor of [batch, sequence, heads, size]. Only this class knows the
// element type, so the arithmetic is compiled once for all of them.
class Head {
 public:
  Head(Isa isa, const Tensor& all, int64_t sample, int64_t head)
      : isa_(isa),
        all_(all),
        stride_(all.size(2) * all.size(3)),
        first_(sample * all.size(1) * stride_ + head * all.size(3)) {}

  [[gnu::noinline]] void Read(int64_t token, int64_t count, const Sheet& sheet) const {
    WithElementType(all_, [&]<typename T>() {
      const Matrix<T> rows{Data<T>(all_) + first_ + token * stride_, stride_};
      RunWith(isa_, [&](auto) { sheet.Read(rows, count); });
    });
  }

  Sheet ReadAll() const {
    Sheet sheet(all_.size(1), all_.size(3));
    Read(0, all_.size(1), sheet);
    return sheet;
  }

  // `factors` has one for each row, or is null.
  [[gnu::noinline]] void Write(int64_t token, int64_t count, const Sheet& sheet,
                               const float* factors = nullptr) const {
    WithElementType(all_, [&]<typename T>() {
      T* to = Data<T>(all_) + first_ + token * stride_;
      RunWith(isa_, [&](auto) {
        for (int64_t row = 0; row < count; ++row) {
          sheet.Write(row, factors == nullptr ? 1 : factors[row], to + row * stride_);
        }
      });
    });
  }

 private:
  Isa isa_;
  const Tensor& all_;
  int64_t stride_;
  int64_t first_;
};

// One task: some query heads of one sample, which share a key.
struct Share {
  int64_t sample;
  int64_t key_head;
  // Its number among the sample's shares.
  int64_t index;
  int64_t first_head, end_head;
  // The earliest key that each token sees.
  std::span<const int32_t> first_keys;

  // Calls `visit(band, its first token, its rows)`.
  template <int kLanes, typename Visit>
  void ForEachBand(const Visit& visit) const {
    for (int64_t token = 0; token < std::ssize(first_keys); token += kBandRows) {
      const int64_t rows = std::min<int64_t>(kBandRows, std::ssize(first_keys) - token);
      Band<kLanes> band(token, first_keys.subspan(token, rows));
      visit(band, token, rows);
    }
  }
};

// Divides the work by its shape alone, so that no sum depends on the number of threads.
class Shares {
 public:
  Shares(const Heads& heads, const Tensor& starts)
      : batch_(heads.query.size(0)),
        length_(heads.query.size(1)),
        key_heads_(heads.key.size(2)),
        group_(heads.query.size(2) / key_heads_),
        parts_(batch_ * key_heads_ < kEnough ? group_ : 1),
        first_keys_(batch_ * length_) {
    if (!starts.defined()) return;
    const int32_t* start = Data<int32_t>(starts);
    for (int64_t i = 0; i + 1 < starts.size(0); ++i) {
      std::fill(first_keys_.begin() + start[i], first_keys_.begin() + start[i + 1],
                start[i] % length_);
    }
  }

  // How many shares have the same key.
  int64_t parts() const { return parts_; }

  // Calls `body(share, Lanes<n>())` in parallel, compiled for `isa`.
  template <typename Body>
  void Run(Isa isa, const Body& body) const {
    const int64_t each = key_heads_ * parts_;
    RunTasks(batch_ * each, [&](int64_t task) {
      const int64_t sample = task / each;
      const int64_t index = task % each;
      const int64_t heads = group_ / parts_;
      const Share share{sample,
                        index / parts_,
                        index,
                        index * heads,
                        (index + 1) * heads,
                        std::span(first_keys_).subspan(sample * length_, length_)};
      RunWith(isa, [&](auto lanes) { body(share, lanes); });
    });
  }

 private:
  // With fewer keys than this, each query head is a task of its own.
  static constexpr int64_t kEnough = 16;

  int64_t batch_, length_, key_heads_, group_, parts_;
  std::vector<int32_t> first_keys_;
};

}  // namespace

CausalAttention::Result CpuAttention::Attend(const Heads& heads, const Options& options) const {
  const Tensor& query = heads.query;
  const int64_t length = query.size(1);
  const int64_t value_size = heads.value.size(3);
  Result result{query.new_empty({query.size(0), length, query.size(2), value_size}),
                NewFloats(query, {query.size(0), query.size(2), length})};
  auto* log_sums = Data<float>(result.log_sum_exp);
  const auto scale = static_cast<float>(options.scale);
  Shares(heads, options.starts).Run(isa_, [&]<int kLanes>(const Share& share, Lanes<kLanes>) {
    const auto of = [&](const Tensor& all, int64_t head) {
      return Head(isa_, all, share.sample, head);
    };
    const Sheet keys = of(heads.key, share.key_head).ReadAll().template Transposed<kLanes>();
    const Sheet values = of(heads.value, share.key_head).ReadAll();
    const Sheet queries(kBandRows, query.size(3));
    const Sheet scores(kBandRows, length);
    const Sheet outputs(kBandRows, value_size);
    for (int64_t head = share.first_head; head < share.end_head; ++head) {
      float* log_sum = log_sums + (share.sample * query.size(2) + head) * length;
      share.ForEachBand<kLanes>([&](Band<kLanes>& band, int64_t token, int64_t rows) {
        of(query, head).Read(token, rows, queries);
        band.Score(queries, keys, scores);
        float factors[kBandRows];
        for (int64_t row = 0; row < rows; ++row) {
          const auto softmax = band.Exponentiate(row, scale, scores);
          log_sum[token + row] = softmax.log_sum_exp;
          factors[row] = 1 / softmax.total;
        }
        band.Mix(scores, values, outputs);
        of(result.output, head).Write(token, rows, outputs, factors);
      });
    }
  });
  return result;
}

Heads CpuAttention::AttendBackward(const Tensor& gradient, const Heads& heads,
                                   const Tensor& log_sum_exp, const Options& options) const {
  const Tensor& query = heads.query;
  const int64_t length = query.size(1);
  const Shares shares(heads, options.starts);
  const int64_t parts = shares.parts();
  // Shares of one key write gradients of their own, which are then summed.
  const auto by_share = [&](const Tensor& x) {
    return x.new_empty({x.size(0), length, x.size(2) * parts, x.size(3)},
                       parts == 1 ? x.scalar_type() : at::kFloat);
  };
  Heads result{query.new_empty(query.sizes()), by_share(heads.key), by_share(heads.value)};
  const float* log_sums = Data<float>(log_sum_exp);
  const auto scale = static_cast<float>(options.scale);
  shares.Run(isa_, [&]<int kLanes>(const Share& share, Lanes<kLanes>) {
    const auto of = [&](const Tensor& all, int64_t head) {
      return Head(isa_, all, share.sample, head);
    };
    const Sheet keys = of(heads.key, share.key_head).ReadAll();
    const Sheet key_columns = keys.Transposed<kLanes>();
    const Sheet values = of(heads.value, share.key_head).ReadAll().template Transposed<kLanes>();
    const Sheet key_gradients(length, query.size(3));
    const Sheet value_gradients(length, gradient.size(3));
    key_gradients.Clear();
    value_gradients.Clear();
    const Sheet queries(kBandRows, query.size(3));
    const Sheet output_gradients(kBandRows, gradient.size(3));
    const Sheet scores(kBandRows, length);
    const Sheet slopes(kBandRows, length);
    for (int64_t head = share.first_head; head < share.end_head; ++head) {
      const float* log_sum = log_sums + (share.sample * query.size(2) + head) * length;
      share.ForEachBand<kLanes>([&](Band<kLanes>& band, int64_t token, int64_t rows) {
        of(query, head).Read(token, rows, queries);
        of(gradient, head).Read(token, rows, output_gradients);
        band.Score(queries, key_columns, scores);
        band.Score(output_gradients, values, slopes);
        for (int64_t row = 0; row < rows; ++row) {
          band.Differentiate(row, scale, log_sum[token + row], scores, slopes);
        }
        band.Spread(scores, output_gradients, value_gradients);
        band.Spread(slopes, queries, key_gradients);
        // The queries' gradients take their place.
        band.Mix(slopes, keys, queries);
        of(result.query, head).Write(token, rows, queries);
      });
    }
    of(result.key, share.index).Write(0, length, key_gradients);
    of(result.value, share.index).Write(0, length, value_gradients);
  });
  if (parts == 1) return result;
  const auto summed = [&](const Tensor& x) {
    return x.unflatten(2, {-1, parts}).sum(3).type_as(query);
  };
  return {result.query, summed(result.key), summed(result.value)};
}

}  // namespace baton::kernels::cpu
