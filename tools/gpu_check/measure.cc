// Times one MoE layer, or whole training steps, on one device. speed.py runs it beside peer.py,
// which draws the same weights and inputs from LibTorch's generator. Both print "name: values".

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include <chrono>
#include <exception>
#include <functional>
#include <iostream>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "google/protobuf/text_format.h"
#include "schedules/compile.h"
#include "worker/engine/host_memory.h"
#include "worker/engine/trainer.h"
#include "worker/moe/moe_layer.h"

namespace baton::engine {
namespace {

using nn::Tensor;

// These four equal peer.py's.
constexpr int kRounds = 7;
constexpr int kWarmUpSteps = 3;
constexpr int64_t kSampledValues = 4096;
// So small that the residual does not hide what the experts add to it.
constexpr double kLayerInputStd = 0.01;

void Say(std::string_view name, std::span<const double> values) {
  std::cout << name << ": " << absl::StrJoin(values, " ") << "\n";
}

// The step is odd, so that it visits every column.
void SaySample(std::string_view name, const Tensor& tensor) {
  const int64_t step = (tensor.numel() / kSampledValues) | 1;
  const Tensor values =
      tensor.flatten().slice(0, 0, tensor.numel(), step).cpu().to(at::kDouble).contiguous();
  Say(name, {values.const_data_ptr<double>(), static_cast<size_t>(values.numel())});
}

// For each round, the mean seconds of `repeats` calls.
std::vector<double> Time(const std::function<void()>& action, int rounds, int repeats,
                         at::Device device) {
  const auto now = [&] {
    if (!device.is_cpu()) at::accelerator::synchronizeDevice(device.index());
    return std::chrono::steady_clock::now();
  };
  std::vector<double> seconds(rounds);
  for (double& mean : seconds) {
    const auto start = now();
    for (int i = 0; i < repeats; ++i) action();
    mean = std::chrono::duration<double>(now() - start).count() / repeats;
  }
  return seconds;
}

// In the order of their names.
std::map<std::string, Tensor> DrawWeights(const v1::JobSpec& job, at::Device device) {
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const auto& declared : DeclareParameters(job.model())) {
    shapes[declared.name] = declared.shape;
  }
  at::manual_seed(job.seed());
  std::map<std::string, Tensor> weights;
  for (const auto& [name, shape] : shapes) {
    weights[name] = shape.size() > 1 ? at::randn(shape, device).mul_(job.model().init_std())
                                     : at::ones(shape, device);
  }
  return weights;
}

// The norm, the router, the experts and the residual, as a training step runs them.
void MeasureLayer(const v1::JobSpec& job, const Device& device, const comm::Groups& groups,
                  int repeats) {
  const at::Device place = device.options().device();
  nn::ParameterStore parameters(job, groups, device.options());
  std::vector<nn::Parameter*> all;
  for (const nn::Bucket& bucket : parameters.buckets()) {
    all.insert(all.end(), bucket.parameters.begin(), bucket.parameters.end());
  }
  const std::map<std::string, Tensor> drawn = DrawWeights(job, place);
  for (const nn::Parameter* one : all) one->weight.copy_(drawn.at(one->declaration.name));

  const moe::MoeLayer layer(job, 0, parameters, groups);
  const nn::TokenRows rows{.samples = job.training().micro_batch_size(),
                           .length = job.data().sequence_length(),
                           .real = {},
                           .mode = nn::Mode::kTraining,
                           .key = 0,
                           .first_sample = 0,
                           .tensor_group = groups[schedules::Group::kTensor],
                           .device = place};
  const Tensor load =
      at::zeros({job.model().moe().num_experts()}, device.options().dtype(at::kDouble));
  const moe::RouterAccount account{.loss_gradient = at::ones({}, place),
                                   .auxiliary_loss = load.new_zeros({}),
                                   .dropped = load.new_zeros({}),
                                   .expert_load = load,
                                   .running_counts = load.to(at::kLong)};
  const Tensor x = at::randn({rows.samples * rows.length, job.model().hidden_size()}, place)
                       .mul_(kLayerInputStd)
                       .to(device.options());
  const Tensor gradient = at::randn(x.sizes(), place).to(device.options());

  nn::PhaseTimer timer;
  nn::Trace trace;
  // Returns the output, or the input's gradient.
  const auto run = [&](bool backward) {
    nn::Chain chain(device.kernels(), timer, trace, "layer");
    layer.AppendTo(chain, {1, [](nn::Operations&, const nn::Tensors& in) { return in; }}, rows,
                   account);
    chain.Push({x});
    // Local experts need no exchange, so one call runs a whole pass.
    chain.AdvanceForward();
    if (backward) {
      for (nn::Parameter* one : all) one->stale = true;
      chain.TakeAll();
      chain.Push({gradient});
      chain.AdvanceBackward();
    }
    return chain.TakeAll()[0];
  };
  SaySample("output", run(false));
  SaySample("input_gradient", run(true));
  SaySample("weight_gradient", parameters.Get(Role::kExpertGateUp, 0).gradient);
  Say("forward_seconds", Time([&] { run(false); }, kRounds, repeats, place));
  Say("both_seconds", Time([&] { run(true); }, kRounds, repeats, place));
}

// Every step has the same batch, so the loss falls fast enough to show a wrong update.
absl::Status MeasureTraining(const v1::JobSpec& job, const Device& device,
                             const comm::Groups& groups, int steps) {
  const at::Device place = device.options().device();
  ASSIGN_OR_RETURN(const auto programs,
                   schedules::CompilePipeline(job, schedules::Purpose::kTraining));
  Trainer trainer(job, {programs[0], {}}, device, groups);
  {
    const std::map<std::string, Tensor> drawn = DrawWeights(job, place);
    for (const optimizer::Slice& slice : trainer.optimizer().held()) {
      const Tensor& whole = drawn.at(slice.parameter->declaration.name);
      slice.state.master.copy_(whole.flatten().slice(0, slice.begin, slice.end));
    }
  }
  trainer.optimizer().Restore(0);
  const Tensor text =
      at::randint(job.model().vocab_size(),
                  {job.training().global_batch_size(), job.data().sequence_length() + 1},
                  device.options().dtype(at::kLong))
          .cpu();
  const model::Samples batch{text.slice(1, 0, -1).contiguous(), text.slice(1, 1).contiguous()};

  nn::PhaseTimer timer;
  nn::Trace trace;
  std::vector<double> losses;
  std::vector<double> norms;
  const auto step = [&] {
    const Trainer::Outcome outcome = trainer.Step(
        std::ssize(losses) + 1, batch, job.optimizer().learning_rate(), [] { return RankReport(); },
        timer, trace);
    losses.push_back(outcome.metrics.lm_loss());
    norms.push_back(outcome.metrics.grad_norm());
  };
  Time(step, kWarmUpSteps, 1, place);
  Say("step_seconds", Time(step, steps, 1, place));
  Say("losses", losses);
  Say("first_gradient_norm", {norms.data(), 1});
  return absl::OkStatus();
}

absl::Status Measure(std::span<char*> arguments) {
  absl::Status usage = absl::InvalidArgumentError(
      "usage: measure layer|training COUNT JOB..., with a resolved JobSpec in text format");
  int count = 0;
  if (arguments.size() < 3 || !absl::SimpleAtoi(arguments[1], &count) || count < 1) return usage;
  const std::string_view subject = arguments[0];
  if (subject != "layer" && subject != "training") return usage;
  v1::JobSpec job;
  for (const char* part : arguments.subspan(2)) {
    if (!google::protobuf::TextFormat::MergeFromString(part, &job)) return usage;
  }

  KeepFreedMemory();
  ASSIGN_OR_RETURN(const Device device, Device::Open(job, 0));
  const v1::Runtime runtime = device.Describe(1);
  std::cout << "kernels: " << runtime.kernels() << "\nprecision: " << runtime.precision() << "\n";
  const comm::Groups groups(job, 0, [](auto&&...) { return nullptr; });
  if (subject == "training") return MeasureTraining(job, device, groups, count);
  MeasureLayer(job, device, groups, count);
  return absl::OkStatus();
}

}  // namespace
}  // namespace baton::engine

int main(int argc, char** argv) {
  try {
    const absl::Status status = baton::engine::Measure({argv + 1, argv + argc});
    if (status.ok()) return 0;
    std::cerr << status.message() << "\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
  }
  return 1;
}
