#ifndef BATON_WORKER_OPTIMIZER_ZERO_H_
#define BATON_WORKER_OPTIMIZER_ZERO_H_

#include <map>
#include <optional>
#include <vector>

#include "worker/comm/communicator.h"
#include "worker/nn/parameter.h"
#include "worker/nn/trace.h"

namespace baton::optimizer {

// Moves weights and gradients between a bucket's replicas as the passes reach and leave blocks.
// Replicas make the same calls, so they launch the same collectives in the same order.
//
//   stage 0  all-reduces a bucket once a step, after its last weight gradient
//   stage 1  reduce-scatters it instead; the updated parts are gathered afterwards
//   stage 2  reduce-scatters after every microbatch, and keeps only its part of the gradient
//   stage 3  also keeps only its part of the weights, and gathers the rest for each pass
class Zero {
 public:
  // `parameters` must outlive this object.
  explicit Zero(const nn::ParameterStore& parameters);

  // `next` is the block that the same pass enters afterwards, whose weights start to arrive.
  void EnterForward(int block, std::optional<int> next);
  void LeaveForward(int block);
  void EnterBackward(int block, std::optional<int> next);
  // After the block's weight gradients. `last` says that the step has no more of them.
  void LeaveBackward(int block, bool last, nn::Trace& trace);

  // Reduces what is left and waits. Each bucket's held_gradient is then the step's.
  void FinishReductions(nn::Trace& trace);

  // Sends each rank's held_weights to the replicas that keep whole weights.
  static comm::Pending ShareWeights(const nn::Bucket& bucket);

 private:
  struct State {
    const nn::Bucket* bucket;
    // Blocks that are running or about to, and need the whole weights.
    int users = 0;
    comm::Pending gathering = {};
    size_t finished_blocks = 0;
    bool reducing = false;
    comm::Pending reduction = {};
    // held_gradient has a part of this step's sum.
    bool summed = false;
  };

  void Acquire(int block);
  static void Reduce(State& state, nn::Trace& trace);
  static void Settle(State& state);

  std::vector<State> states_;
  std::map<int, std::vector<State*>> by_block_;
  std::optional<int> prefetched_;
  // Reductions of transient gradients that the previous block launched.
  std::vector<State*> unsettled_;
};

}  // namespace baton::optimizer

#endif  // BATON_WORKER_OPTIMIZER_ZERO_H_
