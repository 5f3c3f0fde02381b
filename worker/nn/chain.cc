#include "worker/nn/chain.h"

#include <ATen/core/grad_mode.h>
#include <c10/core/AutogradState.h>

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

void Chain::Mark(std::function<void()> forward, std::function<void()> backward) {
  segments_.emplace_back(MarkSegment{std::move(forward), std::move(backward)});
}

void Chain::Recompute(int inputs, const std::function<void()>& append) {
  const size_t start = segments_.size();
  segments_.emplace_back(RecomputeStart{inputs});
  append();
  segments_.emplace_back(RecomputeEnd{start});
}

bool Chain::AdvanceForward() {
  FinishExchange();
  while (forward_position_ < segments_.size()) {
    const auto run = [this](auto& segment) { return this->Forward(segment); };
    if (std::visit(run, segments_[forward_position_++])) return true;
  }
  return false;
}

bool Chain::AdvanceBackward() {
  FinishExchange();
  if (set_aside_.has_value() && Replay()) return true;
  while (!segments_.empty()) {
    auto last = std::move(segments_.back());
    segments_.pop_back();
    if (std::visit([this](auto& segment) { return this->Backward(segment); }, last)) return true;
  }
  return false;
}

Tensors Chain::Pop(int count) {
  Tensors top(std::make_move_iterator(stack_.end() - count), std::make_move_iterator(stack_.end()));
  stack_.resize(stack_.size() - count);
  return top;
}

void Chain::Push(Tensors tensors) { std::ranges::move(tensors, std::back_inserter(stack_)); }

bool Chain::Forward(ComputeSegment& segment) {
  const Trace::Span span = trace_.Compute(set_aside_ ? "recompute" : "forward", name_);
  const at::AutoGradMode mode(at::GradMode::is_enabled() && !forgetting_);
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
  return false;
}

bool Chain::Backward(ComputeSegment& segment) {
  const Trace::Span span = trace_.Compute("backward", name_);
  *segment.gradients = Pop(segment.outputs);
  if (segment.loss_gradient.defined()) segment.gradients->push_back(segment.loss_gradient);
  // Handing each small graph to the device's own thread costs time, and would issue the tensor
  // group's collectives from two threads.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  // The root ignores its own gradient, so any value does.
  segment.root.backward(segment.root.variable_data());
  Push(std::move(*segment.gradients));
  return false;
}

bool Chain::Forward(MarkSegment& segment) {
  segment.forward();
  return false;
}

bool Chain::Backward(MarkSegment& segment) {
  segment.backward();
  return false;
}

bool Chain::Forward(RecomputeStart& segment) {
  segment.saved.assign(stack_.end() - segment.inputs, stack_.end());
  forgetting_ = true;
  return false;
}

bool Chain::Forward(RecomputeEnd&) {
  forgetting_ = false;
  return false;
}

bool Chain::Backward(RecomputeEnd& segment) {
  // Later segments are gone by now, so a forward from the start ends where this one stood.
  set_aside_ =
      std::exchange(stack_, std::move(std::get<RecomputeStart>(segments_[segment.start]).saved));
  forward_position_ = segment.start + 1;
  return Replay();
}

bool Chain::Replay() {
  if (AdvanceForward()) return true;
  stack_ = *std::exchange(set_aside_, std::nullopt);
  return false;
}

bool Chain::Start(const Transfer& transfer, int inputs, std::string_view pass) {
  const Phase outer = timer_.Enter(Phase::kAllToAll);
  Tensors tensors = Pop(inputs);
  in_flight_ = transfer(tensors);
  trace_.Follow("all-to-all", pass, name_, in_flight_);
  Push(std::move(tensors));
  timer_.Enter(outer);
  return !in_flight_.empty();
}

void Chain::FinishExchange() {
  const Phase outer = timer_.Enter(Phase::kAllToAll);
  in_flight_.Wait();
  timer_.Enter(outer);
}

}  // namespace baton::nn
