#include "worker/engine/predictor.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "checkpoint/box.h"
#include "parameters/declaration.h"
#include "spec/one_process.h"
#include "worker/model/device_batch.h"
#include "worker/model/transformer.h"
#include "worker/nn/host_copy.h"

namespace baton::engine {
namespace {

using nn::Tensor;
using nn::Tensors;

// Bounds the fp32 copy that weights are read into.
constexpr int64_t kLongestRead = int64_t{1} << 24;

v1::JobSpec ForOneProcess(v1::JobSpec job) {
  job.mutable_model()->clear_mtp();
  return spec::OnOneProcess(std::move(job));
}

absl::Status Read(const checkpoint::WeightSource& source, const nn::Parameter& parameter) {
  const Tensor flat = parameter.weight.view(-1);
  for (int64_t begin = 0; begin < flat.size(0); begin += kLongestRead) {
    const int64_t end = std::min(flat.size(0), begin + kLongestRead);
    const Tensor host = at::empty({end - begin}, at::kFloat);
    RETURN_IF_ERROR(
        checkpoint::ReadFlatRange(parameter.box, begin, end, host.mutable_data_ptr<float>(),
                                  [&](const checkpoint::Box& box, float* place) {
                                    return source.Read(parameter.declaration, box, place);
                                  }));
    flat.slice(0, begin, end).copy_(host);
  }
  return absl::OkStatus();
}

class WholeModel final : public Predictor {
 public:
  WholeModel(const v1::JobSpec& job, const Device& device)
      : job_(ForOneProcess(job)),
        blocks_(job_.model()),
        device_(device),
        groups_(job_, /*rank=*/0, [](auto&&...) { return nullptr; }),
        parameters_(job_, groups_, device.options(), /*with_gradients=*/false),
        model_(job_, parameters_, groups_, device.options()) {}

  absl::Status Load(const checkpoint::WeightSource& weights) const {
    for (const nn::Bucket& bucket : parameters_.buckets()) {
      for (const nn::Parameter* parameter : bucket.parameters) {
        RETURN_IF_ERROR(Read(weights, *parameter));
      }
    }
    return absl::OkStatus();
  }

  Tensor Logits(const model::Samples& batch) const override {
    const model::Microbatch microbatch =
        model::DeviceBatch(batch, batch.tokens.size(0), device_.options().device())
            .Microbatches()[0];
    return Head(Run(microbatch, Blocks::kEmbedding, blocks_.head(), {}).back())
        .unflatten(0, batch.tokens.sizes());
  }

  Continuation Begin(const Tensor& encoder_tokens) const override {
    const int first = IsT5(job_.model()) ? blocks_.decoder_start() : Blocks::kEmbedding;
    const Tensors memory =
        Run({OnDevice({{}, {}, encoder_tokens}), nn::Mode::kGeneration}, 0, first, {});
    return [=, this, cache = std::make_shared<model::Cache>()](const Tensor& tokens) {
      const model::Microbatch microbatch{.samples = OnDevice({tokens, {}, encoder_tokens}),
                                         .mode = nn::Mode::kGeneration,
                                         .cache = cache.get()};
      const Tensor hidden = Run(microbatch, first, blocks_.head(), memory).back();
      cache->length += tokens.size(1);
      return Head(hidden.slice(0, -1))[0];
    };
  }

 private:
  model::Samples OnDevice(const model::Samples& samples) const {
    return samples.Map(
        [&](const Tensor& host) { return nn::ToDevice(host, device_.options().device()); });
  }

  // From the stack before block `first` to that before block `end`.
  Tensors Run(const model::Microbatch& microbatch, int first, int end, Tensors stack) const {
    const at::NoGradGuard no_gradients;
    nn::PhaseTimer unused_timer;
    nn::Trace no_trace;
    const model::StepAccount no_account;
    nn::Chain chain(device_.kernels(), unused_timer, no_trace, "");
    for (int block = first; block < end; ++block)
      model_.Append(block, chain, microbatch, no_account);
    chain.Push(std::move(stack));
    // One process has no exchange to pause at.
    chain.AdvanceForward();
    return chain.TakeAll();
  }

  Tensor Head(const Tensor& hidden) const {
    const at::NoGradGuard no_gradients;
    nn::Operations operations(device_.kernels());
    return model_.Logits(operations, hidden).to(at::kFloat);
  }

  const v1::JobSpec job_;
  const Blocks blocks_;
  const Device& device_;
  const comm::Groups groups_;
  nn::ParameterStore parameters_;
  const model::Transformer model_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Predictor>> Predictor::Load(
    const v1::JobSpec& job, const Device& device, const checkpoint::WeightSource& weights) {
  auto model = std::make_unique<WholeModel>(job, device);
  RETURN_IF_ERROR(model->Load(weights));
  return model;
}

}  // namespace baton::engine
