#include "worker/optimizer/sharded_adamw.h"

#include <algorithm>
#include <utility>

#include "worker/optimizer/zero.h"

namespace baton::optimizer {
namespace {

// Bounds the temporaries of the reference kernels, and of loading to a GPU.
constexpr int64_t kLongestSlice = int64_t{1} << 24;

// Appends the parameters' slices within `range`, a part of what the rank holds of `bucket`.
void AppendSlices(const nn::Bucket& bucket, schedules::Range range,
                  const kernels::AdamWState& state, std::vector<Slice>& slices) {
  for (const nn::Parameter* parameter : bucket.parameters) {
    const int64_t last = std::min(range.end, parameter->offset + parameter->box.elements());
    for (int64_t begin = std::max(range.begin, parameter->offset); begin < last;
         begin += kLongestSlice) {
      const int64_t end = std::min(last, begin + kLongestSlice);
      const auto of = [&](const at::Tensor& held) {
        return held.slice(0, begin - bucket.held.begin, end - bucket.held.begin);
      };
      slices.push_back({parameter,
                        begin - parameter->offset,
                        end - parameter->offset,
                        of(bucket.held_weights),
                        of(bucket.held_gradient),
                        {of(state.master), of(state.exp_avg), of(state.exp_avg_sq)}});
    }
  }
}

void AppendJoined(const at::Tensor& next, std::vector<at::Tensor>& runs) {
  if (!runs.empty()) {
    at::Tensor& last = runs.back();
    const int64_t length = last.size(0) + next.size(0);
    if (last.is_alias_of(next) && last.storage_offset() + last.size(0) == next.storage_offset() &&
        length <= kLongestSlice) {
      last = last.as_strided({length}, {1});
      return;
    }
  }
  runs.push_back(next);
}

}  // namespace

ShardedAdamW::ShardedAdamW(v1::Optimizer settings, const nn::ParameterStore& parameters,
                           const kernels::Kernels& kernels)
    : settings_(std::move(settings)), buckets_(parameters.buckets()), kernels_(kernels) {
  for (const nn::Bucket& bucket : parameters.buckets()) {
    // fp32 weights are their own master copy.
    const at::Tensor master = bucket.held_weights.to(at::kFloat);
    const kernels::AdamWState state{master, master.new_zeros(master.sizes()),
                                    master.new_zeros(master.sizes())};
    AppendSlices(bucket, bucket.held, state, held_);
    AppendSlices(bucket, bucket.owned, state, owned_);
    bucket_ends_.push_back(held_.size());
  }
  for (const Slice& slice : owned_) {
    if (slice.parameter->declaration.is_trained()) AppendJoined(slice.gradient, measured_);
  }
}

void ShardedAdamW::Measure(const GradientMeasures& measures) const {
  for (const at::Tensor& gradient : measured_) {
    measures.squared_norm.add_(kernels_.SumOfSquares(gradient));
    if (settings_.grad_norm_type() == v1::NORM_INF) {
      const auto [lowest, highest] = gradient.aminmax();
      measures.largest_magnitude.clamp_min_(highest.maximum(lowest.neg()));
    }
    if (settings_.count_zero_gradients()) {
      measures.zeros.add_(gradient.numel()).sub_(gradient.count_nonzero());
    }
  }
}

void ShardedAdamW::Update(double learning_rate, double gradient_norm, double loss_scale) {
  kernels::AdamWOptions options{.learning_rate = learning_rate,
                                .beta1 = settings_.beta1(),
                                .beta2 = settings_.beta2(),
                                .epsilon = settings_.epsilon(),
                                .update = ++updates_,
                                .gradient_scale = 1 / loss_scale};
  if (settings_.clip_grad_norm() > 0) {
    // The small term is that of PyTorch and Megatron.
    options.gradient_scale *= std::min(1.0, settings_.clip_grad_norm() / (gradient_norm + 1e-6));
  }
  ChangeWeights([&](const Slice& slice) {
    if (!slice.parameter->declaration.is_trained()) return;
    options.weight_decay = slice.parameter->declaration.is_gain() ? 0 : settings_.weight_decay();
    kernels_.AdamW(slice.gradient, slice.state, slice.weights, options);
  });
}

void ShardedAdamW::Restore(int64_t updates) {
  updates_ = updates;
  ChangeWeights([](const Slice& slice) {
    if (!slice.weights.is_alias_of(slice.state.master)) slice.weights.copy_(slice.state.master);
  });
}

void ShardedAdamW::ChangeWeights(const std::function<void(const Slice&)>& change) const {
  comm::Pending sharing;
  for (size_t bucket = 0, next = 0; bucket < buckets_.size(); ++bucket) {
    while (next < bucket_ends_[bucket]) change(held_[next++]);
    sharing.Add(Zero::ShareWeights(buckets_[bucket]));
  }
  sharing.Wait();
}

}  // namespace baton::optimizer
