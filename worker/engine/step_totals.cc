#include "worker/engine/step_totals.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/activity.h"
#include "parameters/declaration.h"
#include "worker/model/microbatch.h"

namespace baton::engine {

using nn::Tensor;

StepTotals::StepTotals(const v1::JobSpec& job, const comm::Communicator& world, at::Device device,
                       int64_t fp8_size)
    : job_(job), world_(world), sizes_(kUsage + 1, 1) {
  const v1::Model& model = job.model();
  sizes_[kPredictionLosses] = 1 + model.mtp().depth();
  sizes_[kRouterLosses] = model::kStacks;
  sizes_[kCounts] = model::kStacks + sizes_[kPredictionLosses];
  sizes_[kDropped] = Blocks(model).layers();
  sizes_[kExpertLoad] = sizes_[kDropped] * model.moe().num_experts();
  sizes_[kFp8] = fp8_size;
  sizes_[kWishes] = 3;
  sizes_[kLargestGradient] = world.size();
  sizes_[kUsage] = int64_t{kUsages} * world.size();
  values_ =
      at::zeros({std::reduce(sizes_.begin(), sizes_.end())}, at::device(device).dtype(at::kDouble));
  parts_ = values_.split_with_sizes(sizes_);
}

Tensor StepTotals::expert_load() const {
  return Part(kExpertLoad).view({sizes_[kDropped], job_.model().moe().num_experts()});
}

optimizer::GradientMeasures StepTotals::gradient() const {
  return {Part(kSquaredNorm)[0], Part(kLargestGradient)[world_.index()], Part(kZeros)[0]};
}

void StepTotals::SetOwn(const RankReport& report, int64_t peak_bytes) const {
  // Unlike a copy, a fill does not make the host wait.
  const auto set = [](const Tensor& part, int64_t index, double value) {
    if (value != 0) part[index].fill_(value);
  };
  const auto& [stop, save, profile] = report.wishes;
  for (int index = 0; const bool wish : {stop, save, profile}) set(Part(kWishes), index++, wish);
  const int64_t own = int64_t{kUsages} * world_.index();
  set(Part(kUsage), own + kPeakBytes, peak_bytes);
  set(Part(kUsage), own + kResidentBytes, report.resident_bytes);
  set(Part(kUsage), own + kWorkSeconds, report.work_seconds);
}

Wishes StepTotals::AnyRanksWishes() const {
  const double* votes = Part(kWishes).const_data_ptr<double>();
  return {.stop = votes[0] > 0, .save = votes[1] > 0, .profile = votes[2] > 0};
}

void StepTotals::SumOverRanks() {
  world_.AllReduce(values_).Wait();
  // On a GPU, this is where the host waits.
  const Activity::Waiting waiting("the step's totals");
  parts_ = values_.cpu().split_with_sizes(sizes_);
}

double StepTotals::MeanLoss(int prediction) const {
  return prediction_losses()[prediction].item<double>() /
         std::max(counts()[model::kStacks + prediction].item<double>(), 1.0);
}

v1::StepMetrics StepTotals::Metrics(double loss_scale) const {
  v1::StepMetrics metrics;
  metrics.set_lm_loss(MeanLoss(0));
  const int depth = job_.model().mtp().depth();
  for (int module = 1; module <= depth; ++module) {
    metrics.set_mtp_loss(metrics.mtp_loss() + MeanLoss(module) / depth);
  }
  AddRouterMetrics(metrics);

  const double length = std::sqrt(Part(kSquaredNorm).item<double>());
  const bool by_largest = job_.optimizer().grad_norm_type() == v1::NORM_INF;
  metrics.set_skipped(!std::isfinite(length));
  metrics.set_grad_norm(
      (by_largest && !metrics.skipped() ? Part(kLargestGradient).max().item<double>() : length) /
      loss_scale);
  if (job_.optimizer().count_zero_gradients()) {
    metrics.set_zero_gradients(Part(kZeros).item<int64_t>());
  }
  AddUsage(metrics);
  return metrics;
}

void StepTotals::AddUsage(v1::StepMetrics& metrics) const {
  const double* usage = Part(kUsage).const_data_ptr<double>();
  const auto by_rank = [&](Usage kind) {
    std::vector<double> values(world_.size());
    for (size_t rank = 0; rank < values.size(); ++rank) values[rank] = usage[rank * kUsages + kind];
    return values;
  };
  if (const double peak = std::ranges::max(by_rank(kPeakBytes)); peak > 0) {
    metrics.set_peak_tensor_bytes(static_cast<int64_t>(peak));
  }
  if (const double resident = std::ranges::max(by_rank(kResidentBytes)); resident > 0) {
    metrics.set_resident_bytes(static_cast<int64_t>(resident));
  }
  std::vector<double> seconds = by_rank(kWorkSeconds);
  const auto longest = std::ranges::max_element(seconds);
  if (seconds.size() == 1 || *longest <= 0) return;
  v1::SlowestRank& slowest = *metrics.mutable_slowest_rank();
  slowest.set_rank(static_cast<int>(longest - seconds.begin()));
  slowest.set_seconds(*longest);
  const auto median = seconds.begin() + (std::ssize(seconds) - 1) / 2;
  std::ranges::nth_element(seconds, median);
  slowest.set_median_seconds(*median);
}

void StepTotals::AddRouterMetrics(v1::StepMetrics& metrics) const {
  const auto mean_loss = [&](model::Stack stack) {
    return router_losses()[stack].item<double>() / std::max(counts()[stack].item<double>(), 1.0);
  };
  metrics.set_aux_loss(mean_loss(model::kEncoder) + mean_loss(model::kDecoder));
  if (IsT5(job_.model())) {
    metrics.set_encoder_aux_loss(mean_loss(model::kEncoder));
    metrics.set_decoder_aux_loss(mean_loss(model::kDecoder));
  }
  const Tensor load = expert_load().to(at::kLong);
  for (int layer = 0; layer < load.size(0); ++layer) {
    const int experts = ExpertsOfLayer(job_.model(), layer);
    if (experts == 0) continue;
    const int64_t* tokens = load.const_data_ptr<int64_t>() + layer * load.size(1);
    v1::ExpertLoad* entry = metrics.add_expert_load();
    entry->set_layer(layer);
    entry->mutable_tokens()->Add(tokens, tokens + experts);
    entry->set_dropped(static_cast<int64_t>(dropped().const_data_ptr<double>()[layer]));
  }
  const v1::Moe& moe = job_.model().moe();
  if (moe.capacity_factor() > 0 || moe.gate() == v1::GATE_GSHARD) {
    metrics.set_dropped_share(dropped().sum().item<double>() /
                              std::max(load.sum().item<double>(), 1.0));
  }
}

}  // namespace baton::engine
