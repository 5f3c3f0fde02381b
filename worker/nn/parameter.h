#ifndef BATON_WORKER_NN_PARAMETER_H_
#define BATON_WORKER_NN_PARAMETER_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "checkpoint/box.h"
#include "kernels/kernels.h"
#include "parameters/declaration.h"
#include "schedules/sharding.h"
#include "worker/comm/communicator.h"

namespace baton::nn {

class Products;

// This rank's part of a declared parameter. Autograd does not know it: operations write its
// gradient themselves.
struct Parameter {
  ParameterDeclaration declaration;
  checkpoint::Box box;
  // Where it starts in its bucket.
  int64_t offset = 0;
  // Views of the bucket, with the box's shape. The gradient is fp32.
  at::Tensor weight;
  at::Tensor gradient;
  // The gradient is one that has been reduced. The first product then overwrites it, which saves
  // clearing it and reading the zeros.
  bool stale = true;
  // While it is set, linear operations use it in place of the plain products.
  const Products* products = nullptr;

  kernels::Write NextWrite() {
    return std::exchange(stale, false) ? kernels::Write::kOverwrite : kernels::Write::kAccumulate;
  }

  const at::Tensor& GradientToAddTo() {
    if (std::exchange(stale, false)) gradient.zero_();
    return gradient;
  }

  // Leaves the gradient in place for its reduction, as zeros if nothing wrote one.
  void Seal() {
    if (std::exchange(stale, true)) gradient.zero_();
  }
};

// The buffers of a schedules::Bucket.
struct Bucket {
  schedules::Group group;
  const comm::Communicator* replicas;
  std::vector<int> blocks;
  std::vector<Parameter*> parameters;
  // Flat and whole. A transient one has memory only between Materialize and Release.
  at::Tensor weights;
  at::Tensor gradients;
  bool transient_weights = false;
  bool transient_gradients = false;
  // This replica's share, which it alone counts in the norm and saves.
  schedules::Range owned;
  // The elements that this rank updates, and their lasting weights and reduced gradient.
  schedules::Range held;
  at::Tensor held_weights;
  at::Tensor held_gradient;
};

// These give and take a tensor's memory, while its views stay valid. New memory is not cleared.
void Materialize(const at::Tensor& tensor);
void Release(const at::Tensor& tensor);

// Allocates what schedules::BucketsOf gives this rank, less what the ZeRO stage spares it. The
// weights start as zeros.
class ParameterStore {
 public:
  // `options` gives the device and the job's dtype. `groups` must outlive the store.
  ParameterStore(const v1::JobSpec& job, const comm::Groups& groups,
                 const at::TensorOptions& options, bool with_gradients = true);

  // Null if this rank has no such parameter.
  Parameter* Find(Role role, int layer = kNoLayer);
  Parameter& Get(Role role, int layer = kNoLayer);

  const std::vector<Bucket>& buckets() const { return buckets_; }

 private:
  std::deque<Parameter> parameters_;
  std::vector<Bucket> buckets_;
};

}  // namespace baton::nn

#endif  // BATON_WORKER_NN_PARAMETER_H_
