#include "worker/fp8/fp8_training.h"

#include <ATen/ops/tensor.h>

#include <limits>
#include <utility>

#include "spec/fp8.h"
#include "worker/fp8/compared_products.h"
#include "worker/fp8/quantized_products.h"
#include "worker/nn/host_copy.h"

namespace baton::fp8 {

using at::Tensor;

Fp8Training::Fp8Training(const v1::JobSpec& job, nn::ParameterStore& parameters, KernelSets kernels,
                         const comm::Communicator& world, at::Device device)
    : settings_(job.precision().fp8()),
      kernels_(kernels),
      world_(world),
      device_(device),
      weights_(WeightsOf(job, parameters)),
      histories_(settings_, DelayedWeights()) {}

std::vector<Fp8Training::Weight> Fp8Training::WeightsOf(const v1::JobSpec& job,
                                                        nn::ParameterStore& parameters) {
  std::vector<Weight> weights;
  for (const ParameterDeclaration& declaration : DeclareParameters(job.model())) {
    if (!spec::InFp8(job, declaration)) continue;
    weights.push_back({declaration.name, parameters.Find(declaration.role, declaration.layer)});
  }
  return weights;
}

std::vector<std::string> Fp8Training::DelayedWeights() const {
  std::vector<std::string> names;
  if (amax_count() == 0) return names;
  for (const Weight& weight : weights_) names.push_back(weight.name);
  return names;
}

int64_t Fp8Training::amax_count() const {
  return settings_.recipe() == v1::FP8_RECIPE_DELAYED ? std::ssize(weights_) * kOperands : 0;
}

bool Fp8Training::Compares(int64_t step) const {
  const v1::Fp8Comparison standard = settings_.compare();
  if (standard != v1::FP8_COMPARISON_BF16 && standard != v1::FP8_COMPARISON_CPU) return false;
  const int64_t interval = settings_.compare_interval();
  return step == 1 || (interval > 0 && step % interval == 0);
}

int64_t Fp8Training::TotalsSize(int64_t step) const {
  return amax_count() + (Compares(step) ? std::ssize(weights_) * ComparedProducts::kSums : 0);
}

Tensor Fp8Training::SumsOf(const Tensor& totals) const {
  const Tensor sums = totals.slice(0, amax_count());
  return sums.view({sums.size(0) / ComparedProducts::kSums, ComparedProducts::kSums});
}

void Fp8Training::BeginPasses(int64_t step, double loss_scale, const Tensor& totals) {
  loss_scale_ = loss_scale;
  const std::vector<float> in_use = histories_.InUse(loss_scale);
  Tensor in_use_on_device;
  if (!in_use.empty()) {
    in_use_on_device = nn::ToDevice(at::tensor(in_use), device_);
    amaxes_ = in_use_on_device.new_zeros({std::ssize(weights_), kOperands});
  }
  for (int64_t i = 0; i < std::ssize(weights_); ++i) {
    Weight& weight = weights_[i];
    if (weight.parameter == nullptr) continue;
    Rules rules = RulesOf(settings_);
    for (int operand = 0; operand < kOperands && !in_use.empty(); ++operand) {
      // Without a history a tensor's own amax serves, so that loaded weights are never clipped.
      const int64_t entry = i * kOperands + operand;
      if (in_use[entry] > 0) rules[operand].amax = in_use_on_device[entry];
    }
    weight.products = std::make_unique<QuantizedProducts>(
        kernels_.quantized, rules, settings_.reuse_quantized_weights(),
        amaxes_.defined() ? amaxes_[i] : Tensor());
    if (Compares(step)) {
      weight.products = Compared(std::move(weight.products), rules, SumsOf(totals)[i]);
    }
    weight.parameter->products = weight.products.get();
  }
}

std::unique_ptr<nn::Products> Fp8Training::Compared(std::unique_ptr<nn::Products> products,
                                                    Rules rules, const Tensor& sums) const {
  if (settings_.compare() == v1::FP8_COMPARISON_BF16) {
    return std::make_unique<ComparedProducts>(std::move(products),
                                              std::make_unique<nn::PlainProducts>(kernels_.plain),
                                              at::dtype(at::kBFloat16), sums);
  }
  for (kernels::fp8::Rule& rule : rules) {
    if (rule.amax.defined()) rule.amax = rule.amax.cpu();
  }
  return std::make_unique<ComparedProducts>(
      std::move(products),
      std::make_unique<QuantizedProducts>(kernels_.on_host, std::move(rules), /*reuse=*/false),
      at::device(at::kCPU), sums);
}

void Fp8Training::EndPasses(const Tensor& totals) {
  for (Weight& weight : weights_) {
    if (weight.parameter != nullptr) weight.parameter->products = nullptr;
    weight.products.reset();
  }
  if (!amaxes_.defined()) return;
  // Backends differ in what the maximum with a NaN is.
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  world_.AllReduceMax(amaxes_.nan_to_num_(kInfinity, kInfinity)).Wait();
  // They reach the host with the step's other totals, which spares a wait.
  if (world_.index() == 0) totals.slice(0, 0, amax_count()).copy_(amaxes_.flatten());
}

void Fp8Training::EndStep(const Tensor& totals, v1::StepMetrics& metrics) {
  if (!metrics.skipped()) {
    histories_.Advance({totals.const_data_ptr<double>(), static_cast<size_t>(amax_count())},
                       loss_scale_);
  }
  const Tensor sums = SumsOf(totals);
  for (int64_t i = 0; i < sums.size(0); ++i) {
    *metrics.add_fp8_errors() = ComparedProducts::Errors(weights_[i].name, sums[i]);
  }
}

}  // namespace baton::fp8
