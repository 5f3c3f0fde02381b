#include "worker/engine/trainer.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/tensor.h>

#include <utility>
#include <vector>

#include "base/activity.h"
#include "base/status_macros.h"
#include "parameters/declaration.h"
#include "schedules/sharding.h"
#include "worker/nn/host_copy.h"

namespace baton::engine {

using nn::Phase;
using nn::Tensor;
using schedules::Group;

Trainer::Trainer(v1::JobSpec job, Programs programs, const Device& device,
                 const comm::Groups& groups)
    : job_(std::move(job)),
      programs_(std::move(programs)),
      device_(device),
      groups_(groups),
      parameters_(job_, groups, device.options()),
      model_(job_, parameters_, groups, device.options()),
      zero_(parameters_),
      optimizer_(job_.optimizer(), parameters_, device.kernels()),
      loss_scaler_(job_.precision()) {
  if (!job_.precision().has_fp8()) return;
  fp8_.emplace(job_, parameters_,
               fp8::Fp8Training::KernelSets{device.fp8(), device.kernels(), Device::HostFp8()},
               groups[Group::kWorld], device.options().device());
}

v1::ScalingState Trainer::SaveScaling() const {
  v1::ScalingState state;
  loss_scaler_.Save(state);
  if (fp8_) fp8_->Save(state);
  return state;
}

void Trainer::RestoreScaling(const v1::ScalingState& state) {
  loss_scaler_.Restore(state);
  if (fp8_) fp8_->Restore(state);
}

model::DeviceBatch Trainer::ToDevice(const model::Samples& batch) const {
  return {batch, job_.training().micro_batch_size(), device_.options().device()};
}

Tensor Trainer::Count(const model::Samples& batch, const StepTotals& totals) const {
  const auto real = [](const Tensor& tokens) {
    return tokens.defined() ? tokens.ne(model::kPadding).sum().item<int64_t>() : 0;
  };
  std::vector<int64_t> counts = {real(batch.encoder_tokens), real(batch.tokens)};
  for (int depth = 0; depth <= job_.model().mtp().depth(); ++depth) {
    counts.push_back(
        model::TargetsAtDepth(batch.targets, depth).ne(nn::kIgnoredTarget).sum().item<int64_t>());
  }
  Tensor result = nn::ToDevice(at::tensor(counts), device_.options().device());
  // The other ranks of a pipeline and of a tensor group have the same batch.
  if (groups_[Group::kTensor].index() == 0 && groups_[Group::kPipeline].index() == 0) {
    totals.counts().add_(result);
  }
  return result;
}

Machine Trainer::Prepare(const model::DeviceBatch& batch, const StepTotals& totals,
                         nn::PhaseTimer& timer, nn::Trace& trace) {
  return {.kernels = device_.kernels(),
          .pipeline = groups_[Group::kPipeline],
          .model = model_,
          .zero = zero_,
          .stages = schedules::StageBlocks(job_),
          .microbatches = batch.Microbatches(),
          .account = {.prediction_losses = totals.prediction_losses()},
          .timer = timer,
          .trace = trace};
}

// Every loss divides by a count over all ranks, so that plain sums of gradients are the mean's.
void Trainer::PrepareForTraining(int64_t step, const Tensor& counts, const StepTotals& totals,
                                 Machine& machine) const {
  const comm::Communicator& data = groups_[Group::kData];
  // A step's microbatches are dealt to the data ranks in turn.
  for (int64_t place = data.index(); model::Microbatch& microbatch : machine.microbatches) {
    microbatch.mode = nn::Mode::kTraining;
    microbatch.step = step;
    microbatch.first_sample = place * job_.training().micro_batch_size();
    place += data.size();
  }
  model::StepAccount& account = machine.account;
  account.router_losses = totals.router_losses();
  account.dropped = totals.dropped();
  account.expert_load = totals.expert_load();
  account.running_counts = counts.new_zeros(account.expert_load.sizes());

  data.AllReduce(counts).Wait();
  // Every backward starts from one of these, so the loss scale covers the routers' losses too.
  const Tensor inverses =
      counts.clamp_min(1).to(at::kFloat).reciprocal().mul_(loss_scaler_.scale());
  account.router_gradients = inverses.slice(0, 0, model::kStacks);
  account.prediction_gradients = inverses.slice(0, model::kStacks);
  if (const v1::MultiTokenPrediction& mtp = job_.model().mtp(); mtp.depth() > 0) {
    account.prediction_gradients.slice(0, 1).mul_(mtp.loss_coeff() / mtp.depth());
  }
}

// The update that follows sends the moved parts to the other replicas.
void Trainer::MoveSelectionBiases(const StepTotals& totals) {
  const double rate = job_.model().moe().bias_update_rate();
  if (rate == 0) return;
  for (const optimizer::Slice& slice : optimizer_.held()) {
    const ParameterDeclaration& declaration = slice.parameter->declaration;
    if (declaration.role != Role::kSelectionBias) continue;
    const Tensor load = totals.expert_load()[declaration.layer].narrow(0, 0, declaration.shape[0]);
    const Tensor change = load.mean().sub(load).sign().mul(rate).to(at::kFloat);
    slice.state.master.add_(
        nn::ToDevice(change.slice(0, slice.begin, slice.end), device_.options().device()));
  }
}

Trainer::Outcome Trainer::Step(int64_t step, const model::DeviceBatch& batch, double learning_rate,
                               const std::function<RankReport()>& report, nn::PhaseTimer& timer,
                               nn::Trace& trace) {
  device_.ResetPeakBytes();
  const double loss_scale = loss_scaler_.scale();
  StepTotals totals(job_, groups_[Group::kWorld], device_.options().device(),
                    fp8_ ? fp8_->TotalsSize(step) : 0);
  Machine machine = Prepare(batch, totals, timer, trace);
  PrepareForTraining(step, Count(batch.host(), totals), totals, machine);
  if (fp8_) fp8_->BeginPasses(step, loss_scale, totals.fp8());
  Interpret(programs_.training, machine);
  if (fp8_) fp8_->EndPasses(totals.fp8());

  timer.Enter(Phase::kOptimizer);
  Activity::Current().Begin("the optimizer");
  const nn::Trace::Span span = trace.Mark("optimizer");
  const int64_t peak_bytes = device_.PeakBytes();
  optimizer_.Measure(totals.gradient());
  totals.SetOwn(report(), peak_bytes);
  totals.SumOverRanks();
  Outcome outcome{totals.Metrics(loss_scale), totals.AnyRanksWishes()};
  outcome.metrics.set_learning_rate(learning_rate);
  if (loss_scaler_.active()) outcome.metrics.set_loss_scale(loss_scale);
  loss_scaler_.EndStep(outcome.metrics.skipped());
  if (fp8_) fp8_->EndStep(totals.fp8(), outcome.metrics);
  if (outcome.metrics.skipped()) return outcome;
  MoveSelectionBiases(totals);
  optimizer_.Update(learning_rate, outcome.metrics.grad_norm(), loss_scale);
  return outcome;
}

absl::StatusOr<double> Trainer::Evaluate(
    int64_t count, const std::function<absl::StatusOr<model::Samples>(int64_t)>& read) {
  const at::NoGradGuard no_gradients;
  StepTotals totals(job_, groups_[Group::kWorld], device_.options().device());
  // The caller counts all of this as one phase.
  nn::PhaseTimer unused_timer;
  nn::Trace no_trace;
  for (int64_t i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(const model::Samples batch, read(i));
    Count(batch, totals);
    Machine machine = Prepare(ToDevice(batch), totals, unused_timer, no_trace);
    // Multi-token prediction is for training only.
    machine.stages.back().end = Blocks(job_.model()).head() + 1;
    Interpret(programs_.evaluation, machine);
  }
  totals.SumOverRanks();
  return totals.MeanLoss(0);
}

}  // namespace baton::engine
