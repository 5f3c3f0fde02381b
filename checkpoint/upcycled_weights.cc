#include "checkpoint/upcycled_weights.h"

#include <algorithm>

#include "base/status_macros.h"

namespace baton::checkpoint {
namespace {

Role DenseRole(Role role) {
  if (role == Role::kExpertGateUp) return Role::kDenseGateUp;
  return role == Role::kExpertDown ? Role::kDenseDown : role;
}

}  // namespace

v1::Model DenseModelOf(v1::Model upcycled) {
  upcycled.set_ffn_hidden_size(upcycled.moe().expert_hidden_size());
  upcycled.clear_moe();
  upcycled.clear_mtp();
  return upcycled;
}

UpcycledWeights::UpcycledWeights(const v1::Model& dense_model, std::unique_ptr<WeightSource> dense,
                                 RandomWeights fresh)
    : dense_(std::move(dense)), fresh_(std::move(fresh)) {
  for (const ParameterDeclaration& parameter : DeclareParameters(dense_model)) {
    dense_parameters_.emplace(std::pair(parameter.layer, parameter.role), parameter);
  }
}

absl::Status UpcycledWeights::Read(const ParameterDeclaration& parameter, const Box& box,
                                   float* destination) const {
  RETURN_IF_ERROR(CheckBox(parameter, box));
  if (parameter.role == Role::kSharedDown || box.elements() == 0) {
    std::fill_n(destination, box.elements(), 0.0F);
    return absl::OkStatus();
  }
  const auto found = dense_parameters_.find({parameter.layer, DenseRole(parameter.role)});
  if (found == dense_parameters_.end()) return fresh_.Read(parameter, box, destination);
  const ParameterDeclaration& dense = found->second;
  if (dense.role == parameter.role) return dense_->Read(dense, box, destination);

  const Box one = {{box.offsets.begin() + 1, box.offsets.end()},
                   {box.shape.begin() + 1, box.shape.end()}};
  RETURN_IF_ERROR(dense_->Read(dense, one, destination));
  for (int64_t expert = 1; expert < box.shape[0]; ++expert) {
    std::copy_n(destination, one.elements(), destination + expert * one.elements());
  }
  return absl::OkStatus();
}

}  // namespace baton::checkpoint
