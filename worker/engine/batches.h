#ifndef BATON_WORKER_ENGINE_BATCHES_H_
#define BATON_WORKER_ENGINE_BATCHES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/arithmetic.h"
#include "baton/v1/job.pb.h"
#include "data/corpus.h"
#include "data/prefetcher.h"
#include "worker/model/device_batch.h"
#include "worker/model/samples.h"

namespace baton::engine {

// The rows of one batch, on the host. There is at least one.
model::Samples Stack(absl::Span<const data::Sample> samples);

// One data-parallel rank's samples. A step's samples are cut into microbatches in order, and these
// are dealt to the ranks in turn, so a microbatch is the same samples in every layout.
class Batches {
 public:
  // Goes on from where `start` stands. `corpus` must outlive this object.
  Batches(const data::Corpus& corpus, const v1::JobSpec& job, int data_index,
          const v1::CheckpointManifest& start, at::Device device);

  // This rank's microbatches of the next step. On an accelerator it also starts to copy those of
  // the step after, and keeps any error in them for their own call.
  absl::StatusOr<model::DeviceBatch> NextStep();

  // The position in the stream, over all ranks and with skipped samples.
  int64_t samples_consumed() const { return samples_consumed_; }

 private:
  absl::StatusOr<model::DeviceBatch> Read();

  const int64_t global_batch_size_;
  const int64_t micro_batch_size_;
  const at::Device device_;
  // For the copies. The CPU has none.
  const std::optional<c10::Stream> stream_;
  const v1::StreamChanges changes_;
  int64_t samples_consumed_;
  data::Prefetcher prefetcher_;
  std::optional<absl::StatusOr<model::DeviceBatch>> ahead_;
};

// One data-parallel rank's part of the first training.eval_samples of a set, in batches like a
// step's. Since every rank must take part in every exchange, the last is filled with samples that
// have no targets.
class EvaluationBatches {
 public:
  // `set` must outlive this object.
  EvaluationBatches(const data::SampleSet& set, const v1::JobSpec& job, int data_index);

  // Over all ranks, without the filling.
  int64_t samples() const { return samples_; }
  int64_t count() const { return CeilDivide(samples_, global_batch_size_); }
  absl::StatusOr<model::Samples> Read(int64_t batch) const;

 private:
  const data::SampleSet& set_;
  const int64_t samples_;
  const int64_t global_batch_size_;
  // The places of this rank's samples in a batch.
  const std::vector<int64_t> offsets_;
};

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_BATCHES_H_
