#include "worker/nn/parameter.h"

#include <ATen/ops/zeros.h>

#include <algorithm>

namespace baton::nn {
namespace {

using schedules::Group;

// Keeps each parameter and each rank's part on a boundary that any kernel accepts.
constexpr int64_t kAlignment = 64;
// Large enough to fill a network, and small enough to bound a collective's temporaries.
constexpr int64_t kBucketElements = int64_t{1} << 24;

int64_t RoundUp(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

int64_t Used(const Bucket& bucket) {
  if (bucket.parameters.empty()) return 0;
  const Parameter& last = *bucket.parameters.back();
  return RoundUp(last.offset + last.box.elements(), kAlignment);
}

checkpoint::Box LocalBox(const spec::ParameterDeclaration& declaration,
                         const comm::Communicator& experts) {
  checkpoint::Box box = checkpoint::Box::Whole(declaration.shape);
  if (const int dimension = declaration.expert_dimension; dimension != spec::kNotSharded) {
    box.shape[dimension] /= experts.size();
    box.offsets[dimension] = box.shape[dimension] * experts.index();
  }
  return box;
}

}  // namespace

ParameterStore::ParameterStore(std::vector<spec::ParameterDeclaration> declarations,
                               const comm::Groups& groups, const at::TensorOptions& options) {
  for (spec::ParameterDeclaration& declaration : declarations) {
    const bool is_expert = declaration.expert_dimension != spec::kNotSharded;
    const comm::Communicator* replicas = &groups[is_expert ? Group::kExpertData : Group::kData];
    const at::ScalarType dtype =
        declaration.always_fp32 ? at::kFloat : options.dtype().toScalarType();
    const auto open = std::ranges::find_if(buckets_, [&](const Bucket& bucket) {
      return bucket.replicas == replicas && bucket.dtype == dtype && Used(bucket) < kBucketElements;
    });
    Bucket& bucket =
        open != buckets_.end() ? *open : buckets_.emplace_back(Bucket{replicas, dtype, {}, {}, {}});

    Parameter& parameter = parameters_.emplace_back();
    parameter.box = LocalBox(declaration, groups[Group::kExpert]);
    parameter.declaration = std::move(declaration);
    parameter.offset = Used(bucket);
    bucket.parameters.push_back(&parameter);
  }

  for (Bucket& bucket : buckets_) {
    const int64_t size = RoundUp(Used(bucket), kAlignment * bucket.replicas->size());
    bucket.weights = at::zeros({size}, options.dtype(bucket.dtype));
    bucket.gradients = at::zeros({size}, options.dtype(at::kFloat));
    for (Parameter* parameter : bucket.parameters) {
      const auto view = [&](const at::Tensor& flat) {
        return flat.narrow(0, parameter->offset, parameter->box.elements())
            .view(parameter->box.shape);
      };
      parameter->weight = view(bucket.weights);
      parameter->gradient = view(bucket.gradients);
    }
  }
}

Parameter* ParameterStore::Find(spec::Role role, int layer) {
  const auto found = std::ranges::find_if(parameters_, [&](const Parameter& parameter) {
    return parameter.declaration.role == role && parameter.declaration.layer == layer;
  });
  return found == parameters_.end() ? nullptr : &*found;
}

}  // namespace baton::nn
