#include "worker/nn/autograd.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <memory>
#include <utility>

namespace baton::nn {
namespace {

class FunctionNode final : public torch::autograd::Node {
 public:
  FunctionNode(const Tensors& inputs, BackwardFunction backward)
      : Node(torch::autograd::collect_next_edges(inputs)), backward_(std::move(backward)) {}

 private:
  Tensors apply(Tensors&& gradients) override {
    return std::exchange(backward_, nullptr)(std::move(gradients));
  }

  BackwardFunction backward_;
};

}  // namespace

Tensors Differentiable(const Tensors& inputs, Tensors outputs, BackwardFunction backward) {
  if (!at::GradMode::is_enabled()) return outputs;
  const auto node = std::make_shared<FunctionNode>(inputs, std::move(backward));
  for (Tensor& output : outputs) {
    // A new tensor on the same memory, so that `backward` may hold the old one without a cycle.
    output = output.variable_data();
    torch::autograd::set_history(output, node);
  }
  return outputs;
}

}  // namespace baton::nn
