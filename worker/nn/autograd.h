#ifndef BATON_WORKER_NN_AUTOGRAD_H_
#define BATON_WORKER_NN_AUTOGRAD_H_

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace baton::nn {

using at::Tensor;
using Tensors = std::vector<Tensor>;

// From the outputs' gradients to the inputs'. A gradient is undefined for an unused output, and
// may be strided. It runs once, perhaps in another thread, and is then freed with all it holds.
using BackwardFunction = std::function<Tensors(Tensors)>;

// What kernels take: contiguous, and unseen by autograd.
inline Tensor Plain(const Tensor& x) { return x.defined() ? x.variable_data().contiguous() : x; }

// Returns `outputs`, which were computed outside autograd, as functions of `inputs`. They are
// differentiable even without inputs, since a backward function may write a parameter's gradient.
// Does nothing while gradients are off.
Tensors Differentiable(const Tensors& inputs, Tensors outputs, BackwardFunction backward);

}  // namespace baton::nn

#endif  // BATON_WORKER_NN_AUTOGRAD_H_
