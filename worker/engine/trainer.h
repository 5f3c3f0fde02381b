#ifndef BATON_WORKER_ENGINE_TRAINER_H_
#define BATON_WORKER_ENGINE_TRAINER_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "baton/v1/checkpoint.pb.h"
#include "baton/v1/job.pb.h"
#include "baton/v1/metrics.pb.h"
#include "baton/v1/program.pb.h"
#include "worker/comm/communicator.h"
#include "worker/engine/device.h"
#include "worker/engine/interpreter.h"
#include "worker/engine/step_totals.h"
#include "worker/fp8/fp8_training.h"
#include "worker/model/device_batch.h"
#include "worker/model/transformer.h"
#include "worker/nn/parameter.h"
#include "worker/nn/phase_timer.h"
#include "worker/optimizer/loss_scaler.h"
#include "worker/optimizer/sharded_adamw.h"
#include "worker/optimizer/zero.h"

namespace baton::engine {

// One rank's model and optimizer. It knows no files and no controller. All ranks make the same
// calls in the same order, and get the same results.
class Trainer {
 public:
  struct Programs {
    v1::Program training;
    v1::Program evaluation;
  };
  // `device` and `groups` must outlive the trainer. Load weights into optimizer() before a step.
  Trainer(v1::JobSpec job, Programs programs, const Device& device, const comm::Groups& groups);

  struct Outcome {
    // Without the step's number and its times.
    v1::StepMetrics metrics;
    // Those of any rank.
    Wishes wishes;
  };
  // `batch` is this rank's microbatches, one after another. A step whose gradient is
  // not finite changes only the loss scale. `report` is asked for as late as possible.
  Outcome Step(int64_t step, const model::DeviceBatch& batch, double learning_rate,
               const std::function<RankReport()>& report, nn::PhaseTimer& timer, nn::Trace& trace);
  // For a batch that is still on the host.
  Outcome Step(int64_t step, const model::Samples& batch, double learning_rate,
               const std::function<RankReport()>& report, nn::PhaseTimer& timer, nn::Trace& trace) {
    return Step(step, ToDevice(batch), learning_rate, report, timer, trace);
  }

  // The mean loss over the targets of `count` batches like a step's, which `read` gives.
  absl::StatusOr<double> Evaluate(
      int64_t count, const std::function<absl::StatusOr<model::Samples>(int64_t)>& read);

  optimizer::ShardedAdamW& optimizer() { return optimizer_; }

  // The loss scale and the 8-bit scales' histories, which are the same on all ranks.
  v1::ScalingState SaveScaling() const;
  void RestoreScaling(const v1::ScalingState& state);

 private:
  model::DeviceBatch ToDevice(const model::Samples& batch) const;
  // Returns what StepTotals::counts holds, for this rank's batch, and adds it to the totals once.
  nn::Tensor Count(const model::Samples& batch, const StepTotals& totals) const;
  Machine Prepare(const model::DeviceBatch& batch, const StepTotals& totals, nn::PhaseTimer& timer,
                  nn::Trace& trace);
  void PrepareForTraining(int64_t step, const nn::Tensor& counts, const StepTotals& totals,
                          Machine& machine) const;
  void MoveSelectionBiases(const StepTotals& totals);

  const v1::JobSpec job_;
  const Programs programs_;
  const Device& device_;
  const comm::Groups& groups_;
  nn::ParameterStore parameters_;
  model::Transformer model_;
  optimizer::Zero zero_;
  optimizer::ShardedAdamW optimizer_;
  optimizer::LossScaler loss_scaler_;
  std::optional<fp8::Fp8Training> fp8_;
};

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_TRAINER_H_
