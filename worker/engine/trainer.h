#ifndef BATON_WORKER_ENGINE_TRAINER_H_
#define BATON_WORKER_ENGINE_TRAINER_H_

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "baton/v1/metrics.pb.h"
#include "baton/v1/program.pb.h"
#include "kernels/kernels.h"
#include "worker/comm/communicator.h"
#include "worker/model/gpt.h"
#include "worker/nn/parameter.h"
#include "worker/nn/phase_timer.h"
#include "worker/optimizer/sharded_adamw.h"

namespace baton::engine {

// One rank's model and optimizer. It knows no files and no controller. All ranks make the same
// calls in the same order, and get the same results.
class Trainer {
 public:
  // `kernels` and `groups` must outlive the trainer. Load weights into optimizer() before a step.
  Trainer(const v1::JobSpec& job, v1::Program program, const at::TensorOptions& options,
          const kernels::Kernels& kernels, const comm::Groups& groups);

  struct Outcome {
    // The losses, the norm, the learning rate, `skipped` and the experts' load.
    v1::StepMetrics metrics;
    // Some rank wants to stop.
    bool stop = false;
  };
  // `batch` is this rank's microbatches, one after another, on the host. A step whose gradient is
  // not finite changes nothing. `wants_stop` is asked as late as possible.
  Outcome Step(const model::Samples& batch, double learning_rate,
               const std::function<bool()>& wants_stop, nn::PhaseTimer& timer);

  // The mean loss over the targets of `count` microbatches a rank, which `read` gives on the host.
  absl::StatusOr<double> Evaluate(
      int64_t count, const std::function<absl::StatusOr<model::Samples>(int64_t)>& read);

  optimizer::ShardedAdamW& optimizer() { return optimizer_; }

 private:
  class Totals;

  model::Samples ToDevice(const model::Samples& samples) const;

  const v1::JobSpec job_;
  const v1::Program program_;
  const at::Device device_;
  const kernels::Kernels& kernels_;
  const comm::Groups& groups_;
  nn::ParameterStore parameters_;
  model::Gpt model_;
  optimizer::ShardedAdamW optimizer_;
};

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_TRAINER_H_
