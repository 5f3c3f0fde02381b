#include "worker/engine/batches.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "base/status_macros.h"

namespace baton::engine {
namespace {

// From [samples, sequence + 1].
model::Samples Shift(const at::Tensor& samples) {
  return {samples.slice(1, 0, -1).clone(), samples.slice(1, 1).clone()};
}

}  // namespace

Batches::Batches(const data::Corpus& corpus, const v1::JobSpec& job, int data_index,
                 int64_t samples_consumed)
    : corpus_(corpus),
      global_batch_size_(job.training().global_batch_size()),
      micro_batch_size_(job.training().micro_batch_size()),
      data_ranks_(job.parallelism().data()),
      data_index_(data_index),
      validation_samples_(
          std::min(job.training().eval_samples(), corpus.samples(data::Split::kValidation))),
      samples_consumed_(samples_consumed),
      prefetcher_(corpus, samples_consumed, global_batch_size_, StepOffsets()) {}

int64_t Batches::GlobalIndex(int64_t local) const {
  const int64_t microbatch = local / micro_batch_size_ * data_ranks_ + data_index_;
  return microbatch * micro_batch_size_ + local % micro_batch_size_;
}

std::vector<int64_t> Batches::StepOffsets() const {
  std::vector<int64_t> offsets(global_batch_size_ / data_ranks_);
  for (int64_t i = 0; i < std::ssize(offsets); ++i) offsets[i] = GlobalIndex(i);
  return offsets;
}

absl::StatusOr<model::Samples> Batches::NextStep() {
  ASSIGN_OR_RETURN(const absl::Span<const int64_t> tokens, prefetcher_.Next());
  samples_consumed_ += global_batch_size_;
  const at::Tensor samples =
      at::empty({global_batch_size_ / data_ranks_, corpus_.tokens_per_sample()}, at::kLong);
  std::ranges::copy(tokens, samples.mutable_data_ptr<int64_t>());
  return Shift(samples);
}

int64_t Batches::ValidationMicrobatches() const {
  const int64_t round = micro_batch_size_ * data_ranks_;
  return (validation_samples_ + round - 1) / round;
}

absl::StatusOr<model::Samples> Batches::Validation(int64_t microbatch) const {
  const int64_t width = corpus_.tokens_per_sample();
  const int64_t first = GlobalIndex(microbatch * micro_batch_size_);
  const at::Tensor samples = at::empty({micro_batch_size_, width}, at::kLong);
  for (int64_t row = 0; row < micro_batch_size_; ++row) {
    // Real text as filler spreads over the experts, where a constant would overload one rank.
    RETURN_IF_ERROR(corpus_.ReadValidation(
        (first + row) % validation_samples_,
        absl::MakeSpan(samples.mutable_data_ptr<int64_t>() + row * width, width)));
  }
  model::Samples result = Shift(samples);
  result.targets.slice(0, std::max<int64_t>(validation_samples_ - first, 0))
      .fill_(kernels::kIgnoredTarget);
  return result;
}

}  // namespace baton::engine
