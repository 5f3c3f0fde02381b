#ifndef BATON_WORKER_NN_CHAIN_H_
#define BATON_WORKER_NN_CHAIN_H_

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "worker/comm/communicator.h"
#include "worker/nn/autograd.h"
#include "worker/nn/operations.h"
#include "worker/nn/phase_timer.h"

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

  // Starts an exchange, and replaces each tensor with the one that will arrive.
  using Transfer = std::function<comm::Pending(Tensors&)>;

  Chain(const kernels::Kernels& kernels, PhaseTimer& timer) : operations_(kernels), timer_(timer) {}

  // Each appends a segment that takes the top `inputs` tensors of the stack.
  void Compute(int inputs, Computation computation);
  void Exchange(int inputs, Transfer forward, Transfer backward);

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

  Tensors Pop(int count);
  void Push(Tensors tensors);
  void Forward(ComputeSegment& segment);
  void Backward(ComputeSegment& segment);
  void Start(const Transfer& transfer, int inputs);
  void FinishExchange();

  Operations operations_;
  PhaseTimer& timer_;
  std::vector<std::variant<ComputeSegment, ExchangeSegment>> segments_;
  size_t forward_position_ = 0;
  // Activations on the way forward, and their gradients on the way back.
  Tensors stack_;
  comm::Pending in_flight_;
};

}  // namespace baton::nn

#endif  // BATON_WORKER_NN_CHAIN_H_
