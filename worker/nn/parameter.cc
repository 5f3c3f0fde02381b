#include "worker/nn/parameter.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <utility>

namespace baton::nn {
namespace {

// Returns the lasting part, and releases the whole if that is transient.
at::Tensor HeldPart(const at::Tensor& whole, schedules::Range held, bool transient) {
  at::Tensor part = whole.slice(0, held.begin, held.end);
  if (!transient) return part;
  part = part.clone();
  Release(whole);
  return part;
}

}  // namespace

void Materialize(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  storage.set_data_ptr_noswap(storage.allocator()->allocate(storage.nbytes()));
}

void Release(const at::Tensor& tensor) {
  tensor.storage().set_data_ptr_noswap(c10::DataPtr(nullptr, tensor.device()));
}

ParameterStore::ParameterStore(const v1::JobSpec& job, const comm::Groups& groups,
                               const at::TensorOptions& options, bool with_gradients) {
  const int rank = groups[schedules::Group::kWorld].index();
  for (schedules::Bucket& plan : schedules::BucketsOf(job, rank)) {
    Bucket& bucket = buckets_.emplace_back();
    bucket.group = plan.replicas;
    bucket.replicas = &groups[plan.replicas];
    bucket.blocks = std::move(plan.blocks);
    bucket.weights = at::zeros({plan.elements}, plan.fp32 ? options.dtype(at::kFloat) : options);
    if (with_gradients) bucket.gradients = at::zeros({plan.elements}, options.dtype(at::kFloat));
    for (schedules::Shard& shard : plan.shards) {
      const auto view = [&](const at::Tensor& flat) {
        return flat.defined() ? flat.narrow(0, shard.position, shard.elements).view(shard.shape)
                              : flat;
      };
      bucket.parameters.push_back(&parameters_.emplace_back(Parameter{std::move(shard.declaration),
                                                                      {shard.offsets, shard.shape},
                                                                      shard.position,
                                                                      view(bucket.weights),
                                                                      view(bucket.gradients)}));
    }

    // Without replicas there is nobody to share with.
    const int zero_stage = bucket.replicas->connected() ? job.parallelism().zero_stage() : 0;
    const int64_t part = plan.elements / bucket.replicas->size();
    const int index = bucket.replicas->index();
    bucket.owned = {index * part, (index + 1) * part};
    bucket.held = zero_stage == 0 ? schedules::Range{0, plan.elements} : bucket.owned;
    bucket.transient_gradients = zero_stage >= 2;
    bucket.transient_weights = zero_stage >= 3;
    bucket.held_weights = HeldPart(bucket.weights, bucket.held, bucket.transient_weights);
    if (!with_gradients) continue;
    bucket.held_gradient = HeldPart(bucket.gradients, bucket.held, bucket.transient_gradients);
  }
}

Parameter* ParameterStore::Find(Role role, int layer) {
  const auto found = std::ranges::find_if(parameters_, [&](const Parameter& parameter) {
    return parameter.declaration.role == role && parameter.declaration.layer == layer;
  });
  return found == parameters_.end() ? nullptr : &*found;
}

Parameter& ParameterStore::Get(Role role, int layer) {
  Parameter* parameter = Find(role, layer);
  TORCH_CHECK(parameter != nullptr, "layer ", layer, " lacks a parameter that its model needs");
  return *parameter;
}

}  // namespace baton::nn
