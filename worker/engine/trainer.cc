#include "worker/engine/trainer.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/status_macros.h"
#include "spec/parameters.h"
#include "worker/engine/interpreter.h"
#include "worker/nn/host_copy.h"

namespace baton::engine {
namespace {

using nn::Phase;
using nn::Tensor;
using schedules::Group;

int64_t CountTargets(const model::Samples& samples) {
  return samples.targets.ne(kernels::kIgnoredTarget).sum().item<int64_t>();
}

}  // namespace

// Everything that ranks agree on at the end of a step, in one fp64 tensor. It stays on the device
// until then, and takes one reduction and one copy to the host.
class Trainer::Totals {
 public:
  enum Entry { kLmLoss, kAuxiliaryLoss, kTargets, kTokens, kSquaredNorm, kStop, kExpertLoad };

  Totals(const v1::Model& model, at::Device device)
      : layers_(model.num_layers()),
        values_(at::zeros({kExpertLoad + layers_ * model.moe().num_experts()},
                          at::device(device).dtype(at::kDouble))) {}

  Tensor operator[](Entry entry) const { return values_[entry]; }
  Tensor ExpertLoad() const { return values_.slice(0, kExpertLoad).view({layers_, -1}); }

  model::StepAccount Account() const {
    return {{}, {}, values_[kLmLoss], values_[kAuxiliaryLoss], ExpertLoad()};
  }

  void SumOverRanks(const comm::Communicator& world) {
    world.AllReduce(values_).Wait();
    values_ = values_.cpu();
  }

  // After SumOverRanks.
  double Read(Entry entry) const { return values_.const_data_ptr<double>()[entry]; }
  double MeanLmLoss() const { return Read(kLmLoss) / std::max(Read(kTargets), 1.0); }

 private:
  int64_t layers_;
  Tensor values_;
};

Trainer::Trainer(const v1::JobSpec& job, v1::Program program, const at::TensorOptions& options,
                 const kernels::Kernels& kernels, const comm::Groups& groups)
    : job_(job),
      program_(std::move(program)),
      device_(options.device()),
      kernels_(kernels),
      groups_(groups),
      parameters_(spec::DeclareParameters(job.model()), groups, options),
      model_(job.model(), job.data().sequence_length(), parameters_, groups),
      optimizer_(job.optimizer(), job.parallelism().zero_stage() > 0, parameters_, kernels) {}

model::Samples Trainer::ToDevice(const model::Samples& samples) const {
  return {nn::ToDevice(samples.tokens, device_), nn::ToDevice(samples.targets, device_)};
}

Trainer::Outcome Trainer::Step(const model::Samples& batch, double learning_rate,
                               const std::function<bool()>& wants_stop, nn::PhaseTimer& timer) {
  Totals totals(job_.model(), device_);
  model::StepAccount account = totals.Account();
  const model::Samples samples = ToDevice(batch);

  // Every loss divides by counts over all ranks, so that plain sums of gradients are the mean's.
  const int64_t targets = CountTargets(batch);
  const Tensor counts = nn::ToDevice(at::tensor({targets, batch.tokens.numel()}), device_);
  groups_[Group::kData].AllReduce(counts).Wait();
  const Tensor inverses = counts.clamp_min(1).to(at::kFloat).reciprocal();
  account.per_target = inverses[0];
  account.per_token = inverses[1];

  const int64_t size = job_.training().micro_batch_size();
  const auto build = [&](const v1::Work& work, nn::Chain& chain) {
    const int64_t first = work.microbatch() * size;
    model_.AppendTo(chain,
                    {samples.tokens.narrow(0, first, size), samples.targets.narrow(0, first, size)},
                    account);
  };
  Interpret(program_, {kernels_, timer, build, [&] { return optimizer_.ReduceGradients(); }});

  timer.Enter(Phase::kOptimizer);
  optimizer_.AddSquaredNorm(totals[Totals::kSquaredNorm]);
  totals[Totals::kTargets].fill_(targets);
  totals[Totals::kTokens].fill_(batch.tokens.numel());
  totals[Totals::kStop].fill_(wants_stop());
  totals.SumOverRanks(groups_[Group::kWorld]);

  Outcome outcome{{}, totals.Read(Totals::kStop) > 0};
  v1::StepMetrics& metrics = outcome.metrics;
  metrics.set_lm_loss(totals.MeanLmLoss());
  metrics.set_aux_loss(totals.Read(Totals::kAuxiliaryLoss) / totals.Read(Totals::kTokens));
  metrics.set_grad_norm(std::sqrt(totals.Read(Totals::kSquaredNorm)));
  metrics.set_learning_rate(learning_rate);
  metrics.set_skipped(!std::isfinite(metrics.grad_norm()));
  const Tensor load = totals.ExpertLoad().to(at::kLong);
  for (int layer = 0; layer < load.size(0); ++layer) {
    const int64_t* tokens = load.const_data_ptr<int64_t>() + layer * load.size(1);
    v1::ExpertLoad* entry = metrics.add_expert_load();
    entry->set_layer(layer);
    entry->mutable_tokens()->Add(tokens, tokens + load.size(1));
  }
  if (!metrics.skipped()) optimizer_.Update(learning_rate, metrics.grad_norm());
  return outcome;
}

absl::StatusOr<double> Trainer::Evaluate(
    int64_t count, const std::function<absl::StatusOr<model::Samples>(int64_t)>& read) {
  const at::NoGradGuard no_gradients;
  Totals totals(job_.model(), device_);
  // The caller counts all of this as one phase.
  nn::PhaseTimer unused_timer;
  v1::Program forward;
  forward.add_instructions()->mutable_forward();
  for (int64_t i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(const model::Samples microbatch, read(i));
    totals[Totals::kTargets].add_(CountTargets(microbatch));
    const auto build = [&](const v1::Work&, nn::Chain& chain) {
      model_.AppendTo(chain, ToDevice(microbatch), totals.Account());
    };
    Interpret(forward, {kernels_, unused_timer, build, nullptr});
  }
  totals.SumOverRanks(groups_[Group::kWorld]);
  return totals.MeanLmLoss();
}

}  // namespace baton::engine
