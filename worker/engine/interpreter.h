#ifndef BATON_WORKER_ENGINE_INTERPRETER_H_
#define BATON_WORKER_ENGINE_INTERPRETER_H_

#include <functional>

#include "baton/v1/program.pb.h"
#include "kernels/kernels.h"
#include "worker/nn/chain.h"
#include "worker/nn/phase_timer.h"

namespace baton::engine {

// What a program's instructions act on.
struct Machine {
  const kernels::Kernels& kernels;
  nn::PhaseTimer& timer;
  // Appends the segments of one microbatch on one stage.
  std::function<void(const v1::Work&, nn::Chain&)> build;
  std::function<comm::Pending()> reduce_gradients;
};

// Runs a verified program, and waits for its gradient reductions.
void Interpret(const v1::Program& program, const Machine& machine);

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_INTERPRETER_H_
