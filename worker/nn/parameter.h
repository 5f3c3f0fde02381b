#ifndef BATON_WORKER_NN_PARAMETER_H_
#define BATON_WORKER_NN_PARAMETER_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "checkpoint/box.h"
#include "kernels/kernels.h"
#include "spec/parameters.h"
#include "worker/comm/communicator.h"

namespace baton::nn {

// This rank's part of a declared parameter. Autograd does not know it: operations write its
// gradient themselves.
struct Parameter {
  spec::ParameterDeclaration declaration;
  checkpoint::Box box;
  // Where it starts in its bucket.
  int64_t offset = 0;
  // Views of the bucket, with the box's shape. The gradient is fp32.
  at::Tensor weight;
  at::Tensor gradient;
  // The gradient is still the last step's. The first product then overwrites it, which saves
  // clearing it and reading the zeros.
  bool stale = true;

  kernels::Write NextWrite() {
    return std::exchange(stale, false) ? kernels::Write::kOverwrite : kernels::Write::kAccumulate;
  }

  const at::Tensor& GradientToAddTo() {
    if (std::exchange(stale, false)) gradient.zero_();
    return gradient;
  }

  // Leaves the step's gradient in place, as zeros if nothing wrote one.
  void EndStep() {
    if (std::exchange(stale, true)) gradient.zero_();
  }
};

// Parameters of one dtype, copied over one group, in flat buffers that divide evenly among it.
struct Bucket {
  const comm::Communicator* replicas;
  at::ScalarType dtype;
  std::vector<Parameter*> parameters;
  at::Tensor weights;
  at::Tensor gradients;
};

// Allocates this rank's part of every parameter, and nothing more. The weights start as zeros.
class ParameterStore {
 public:
  // `options` gives the device and the job's dtype. `groups` must outlive the store.
  ParameterStore(std::vector<spec::ParameterDeclaration> declarations, const comm::Groups& groups,
                 const at::TensorOptions& options);

  // Null if the model has no such parameter.
  Parameter* Find(spec::Role role, int layer = spec::kNoLayer);

  const std::vector<Bucket>& buckets() const { return buckets_; }

 private:
  std::deque<Parameter> parameters_;
  std::vector<Bucket> buckets_;
};

}  // namespace baton::nn

#endif  // BATON_WORKER_NN_PARAMETER_H_
