#ifndef BATON_WORKER_NN_CHAIN_H_
#define BATON_WORKER_NN_CHAIN_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "worker/comm/communicator.h"
#include "worker/nn/autograd.h"
#include "worker/nn/operations.h"
#include "worker/nn/phase_timer.h"
#include "worker/nn/trace.h"

namespace baton::nn {

// One microbatch's way through one stage, as segments that pass on a stack of tensors. Autograd
// works inside a segment and never across one, so the exchanges between segments are explicit:
// every rank makes them, with or without tokens, and can compute something else meanwhile.
class Chain {
 public:
  struct Result {
    Tensors outputs;
    // A loss that this segment adds, if any, and the gradient that its backward starts from.
    Tensor loss = {};
    Tensor loss_gradient = {};
  };
  using Computation = std::function<Result(Operations&, const Tensors& inputs)>;

  // Starts an exchange, and replaces each tensor with the one that will arrive. The pass goes on at
  // once if nothing is left in flight.
  using Transfer = std::function<comm::Pending(Tensors&)>;

  // `name` labels the chain's work in the trace.
  Chain(const kernels::Kernels& kernels, PhaseTimer& timer, Trace& trace, std::string name)
      : operations_(kernels), timer_(timer), trace_(trace), name_(std::move(name)) {}

  // Each appends a segment that takes the top `inputs` tensors of the stack.
  void Compute(int inputs, Computation computation);
  void Exchange(int inputs, Transfer forward, Transfer backward);
  // Appends a point at which each pass makes a call.
  void Mark(std::function<void()> forward, std::function<void()> backward);
  // The segments that `append` adds keep only their `inputs`, and run again before their backward,
  // exchanges included. They hold no Mark and no other Recompute.
  void Recompute(int inputs, const std::function<void()>& append);

  // What enters a pass from the neighbouring stage, and what the pass leaves for the other one.
  void Push(Tensors tensors);
  Tensors TakeAll() { return std::exchange(stack_, {}); }

  // Each runs until an exchange is in flight, and returns true, or to the end, and returns false.
  // Backward runs once, after the forward has ended.
  bool AdvanceForward();
  bool AdvanceBackward();

  Operations& operations() { return operations_; }

 private:
  struct ComputeSegment {
    int inputs;
    Computation computation;
    int outputs = 0;
    // The graph is held by its two ends rather than by the inputs and outputs, whose memory can
    // then be freed as soon as no operation needs it.
    Tensor root = {};
    // The outputs' gradients on the way in, and the inputs' on the way out.
    std::shared_ptr<Tensors> gradients = {};
    Tensor loss_gradient = {};
  };
  struct ExchangeSegment {
    int inputs;
    Transfer forward;
    Transfer backward;
  };

  struct MarkSegment {
    std::function<void()> forward;
    std::function<void()> backward;
  };
  struct RecomputeStart {
    int inputs;
    Tensors saved = {};
  };
  struct RecomputeEnd {
    size_t start;
  };

  // Each returns whether it started an exchange.
  bool Forward(ComputeSegment& segment);
  bool Forward(ExchangeSegment& segment) {
    return Start(segment.forward, segment.inputs, "forward");
  }
  static bool Forward(MarkSegment& segment);
  bool Forward(RecomputeStart& segment);
  bool Forward(RecomputeEnd& segment);
  bool Backward(ComputeSegment& segment);
  bool Backward(ExchangeSegment& segment) {
    return Start(segment.backward, segment.inputs, "backward");
  }
  static bool Backward(MarkSegment& segment);
  static bool Backward(RecomputeStart&) { return false; }
  bool Backward(RecomputeEnd& segment);

  Tensors Pop(int count);
  bool Start(const Transfer& transfer, int inputs, std::string_view pass);
  void FinishExchange();
  bool Replay();

  Operations operations_;
  PhaseTimer& timer_;
  Trace& trace_;
  const std::string name_;
  std::vector<
      std::variant<ComputeSegment, ExchangeSegment, MarkSegment, RecomputeStart, RecomputeEnd>>
      segments_;
  // The forward is inside a Recompute.
  bool forgetting_ = false;
  // The gradients, set aside while the backward runs a Recompute's segments again.
  std::optional<Tensors> set_aside_;
  size_t forward_position_ = 0;
  // Activations on the way forward, and their gradients on the way back.
  Tensors stack_;
  comm::Pending in_flight_;
};

}  // namespace baton::nn

#endif  // BATON_WORKER_NN_CHAIN_H_
