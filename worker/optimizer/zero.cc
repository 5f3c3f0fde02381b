#include "worker/optimizer/zero.h"

#include <ranges>
#include <utility>

namespace baton::optimizer {
namespace {

bool HoldsAll(const nn::Bucket& bucket) { return bucket.held.size() == bucket.weights.size(0); }

}  // namespace

Zero::Zero(const nn::ParameterStore& parameters) {
  states_.reserve(parameters.buckets().size());
  for (const nn::Bucket& bucket : parameters.buckets()) {
    State& state = states_.emplace_back(State{&bucket});
    for (const int block : bucket.blocks) by_block_[block].push_back(&state);
  }
}

void Zero::Acquire(int block) {
  for (State* state : by_block_.at(block)) {
    const nn::Bucket& bucket = *state->bucket;
    if (!bucket.transient_weights || state->users++ > 0) continue;
    nn::Materialize(bucket.weights);
    bucket.replicas->OwnPart(bucket.weights).copy_(bucket.held_weights);
    state->gathering = bucket.replicas->AllGather(bucket.weights);
  }
}

void Zero::EnterForward(int block, std::optional<int> next) {
  if (std::exchange(prefetched_, next) != block) Acquire(block);
  if (next.has_value()) Acquire(*next);
  for (State* state : by_block_.at(block)) state->gathering.Wait();
}

void Zero::LeaveForward(int block) {
  for (State* state : by_block_.at(block)) {
    if (state->bucket->transient_weights && --state->users == 0)
      nn::Release(state->bucket->weights);
  }
  // These had this block's time to finish, so at most two blocks' whole gradients ever exist.
  for (State* state : std::exchange(unsettled_, {})) Settle(*state);
}

void Zero::EnterBackward(int block, std::optional<int> next) {
  EnterForward(block, next);
  for (State* state : by_block_.at(block)) {
    if (!state->bucket->transient_gradients) continue;
    // Another block may share the bucket.
    Settle(*state);
    nn::Materialize(state->bucket->gradients);
  }
}

void Zero::LeaveBackward(int block, bool last, nn::Trace& trace) {
  LeaveForward(block);
  for (State* state : by_block_.at(block) | std::views::reverse) {
    const nn::Bucket& bucket = *state->bucket;
    if (bucket.transient_gradients) {
      Reduce(*state, trace);
      unsettled_.push_back(state);
    } else if (last && ++state->finished_blocks == bucket.blocks.size() &&
               // Waiting there for another stage would hold up this one's sends.
               !schedules::JoinsStages(bucket.group)) {
      Reduce(*state, trace);
    }
  }
}

void Zero::FinishReductions(nn::Trace& trace) {
  for (State& state : states_) {
    if (!state.bucket->transient_gradients && !state.reducing) Reduce(state, trace);
  }
  for (State& state : states_) {
    Settle(state);
    state.finished_blocks = 0;
    state.summed = false;
  }
  unsettled_.clear();
}

void Zero::Reduce(State& state, nn::Trace& trace) {
  const nn::Bucket& bucket = *state.bucket;
  for (nn::Parameter* parameter : bucket.parameters) parameter->Seal();
  state.reduction = HoldsAll(bucket) ? bucket.replicas->AllReduce(bucket.gradients)
                                     : bucket.replicas->ReduceScatter(bucket.gradients);
  state.reducing = true;
  trace.Follow("gradient reduction", "from", bucket.parameters[0]->declaration.name,
               state.reduction);
}

void Zero::Settle(State& state) {
  if (!std::exchange(state.reducing, false)) return;
  state.reduction.Wait();
  const nn::Bucket& bucket = *state.bucket;
  if (!bucket.transient_gradients) return;
  const at::Tensor part = bucket.replicas->OwnPart(bucket.gradients);
  if (std::exchange(state.summed, true)) {
    bucket.held_gradient.add_(part);
  } else {
    bucket.held_gradient.copy_(part);
  }
  nn::Release(bucket.gradients);
}

comm::Pending Zero::ShareWeights(const nn::Bucket& bucket) {
  if (HoldsAll(bucket) || bucket.transient_weights) return {};
  return bucket.replicas->AllGather(bucket.weights);
}

}  // namespace baton::optimizer
