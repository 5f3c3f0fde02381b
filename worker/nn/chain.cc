#include "worker/nn/chain.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace baton::nn {

void Chain::Compute(int inputs, Computation computation) {
  segments_.emplace_back(ComputeSegment{inputs, std::move(computation)});
}

void Chain::Exchange(int inputs, Transfer forward, Transfer backward) {
  segments_.emplace_back(ExchangeSegment{inputs, std::move(forward), std::move(backward)});
}

bool Chain::AdvanceForward() {
  FinishExchange();
  while (forward_position_ < segments_.size()) {
    auto& segment = segments_[forward_position_++];
    if (const auto* exchange = std::get_if<ExchangeSegment>(&segment)) {
      Start(exchange->forward, exchange->inputs);
      return true;
    }
    Forward(std::get<ComputeSegment>(segment));
  }
  return false;
}

bool Chain::AdvanceBackward() {
  FinishExchange();
  while (!segments_.empty()) {
    auto segment = std::move(segments_.back());
    segments_.pop_back();
    if (const auto* exchange = std::get_if<ExchangeSegment>(&segment)) {
      Start(exchange->backward, exchange->inputs);
      return true;
    }
    Backward(std::get<ComputeSegment>(segment));
  }
  return false;
}

Tensors Chain::Pop(int count) {
  Tensors top(std::make_move_iterator(stack_.end() - count), std::make_move_iterator(stack_.end()));
  stack_.resize(stack_.size() - count);
  return top;
}

void Chain::Push(Tensors tensors) { std::ranges::move(tensors, std::back_inserter(stack_)); }

void Chain::Forward(ComputeSegment& segment) {
  const auto gradients = segment.gradients = std::make_shared<Tensors>();
  const Tensors inputs = Differentiable({}, Pop(segment.inputs), [gradients](Tensors arrived) {
    *gradients = std::move(arrived);
    return Tensors{};
  });
  Result result = segment.computation(operations_, inputs);

  segment.outputs = std::ssize(result.outputs);
  for (const Tensor& output : result.outputs) stack_.push_back(output.variable_data());
  if (result.loss.defined()) {
    result.outputs.push_back(result.loss);
    segment.loss_gradient = result.loss_gradient;
  }
  segment.root =
      Differentiable(result.outputs, {result.outputs[0].new_empty({})},
                     [gradients](const Tensors&) { return std::exchange(*gradients, {}); })[0];
}

void Chain::Backward(ComputeSegment& segment) {
  *segment.gradients = Pop(segment.outputs);
  if (segment.loss_gradient.defined()) segment.gradients->push_back(segment.loss_gradient);
  // The root ignores its own gradient, so any value does.
  segment.root.backward(segment.root.variable_data());
  Push(std::move(*segment.gradients));
}

void Chain::Start(const Transfer& transfer, int inputs) {
  const Phase outer = timer_.Enter(Phase::kAllToAll);
  Tensors tensors = Pop(inputs);
  in_flight_ = transfer(tensors);
  Push(std::move(tensors));
  timer_.Enter(outer);
}

void Chain::FinishExchange() {
  const Phase outer = timer_.Enter(Phase::kAllToAll);
  in_flight_.Wait();
  timer_.Enter(outer);
}

}  // namespace baton::nn
