#include "worker/engine/interpreter.h"

#include <map>
#include <utility>

namespace baton::engine {
namespace {

using nn::Phase;

class Interpreter {
 public:
  explicit Interpreter(const Machine& machine) : machine_(machine) {}

  void Run(const v1::Program& program) {
    for (const v1::Instruction& instruction : program.instructions()) Execute(instruction);
    machine_.timer.Enter(Phase::kGradientReduction);
    reductions_.Wait();
  }

 private:
  void Execute(const v1::Instruction& instruction) {
    switch (instruction.action_case()) {
      case v1::Instruction::kForward:
        return RunInTurns(&Begin(instruction.forward()), nullptr);
      case v1::Instruction::kBackward:
        RunInTurns(nullptr, &Find(instruction.backward()));
        return End(instruction.backward());
      case v1::Instruction::kInputGradient:
        Find(instruction.input_gradient()).operations().DeferWeightGradients();
        return RunInTurns(nullptr, &Find(instruction.input_gradient()));
      case v1::Instruction::kWeightGradient:
        machine_.timer.Enter(Phase::kBackward);
        Find(instruction.weight_gradient()).operations().ComputeWeightGradients();
        return End(instruction.weight_gradient());
      case v1::Instruction::kPair:
        RunInTurns(&Begin(instruction.pair().forward()), &Find(instruction.pair().backward()));
        return End(instruction.pair().backward());
      case v1::Instruction::kReduceGradients:
        machine_.timer.Enter(Phase::kGradientReduction);
        return reductions_.Add(machine_.reduce_gradients());
      case v1::Instruction::kTransfer:
      case v1::Instruction::ACTION_NOT_SET:
        break;
    }
    TORCH_CHECK(false, "an engine of one stage cannot run ", instruction.ShortDebugString());
  }

  // Each gives way when it has started an exchange. Either may be null.
  void RunInTurns(nn::Chain* forward, nn::Chain* backward) const {
    while (forward != nullptr || backward != nullptr) {
      if (forward != nullptr) {
        machine_.timer.Enter(Phase::kForward);
        if (!forward->AdvanceForward()) forward = nullptr;
      }
      if (backward != nullptr) {
        machine_.timer.Enter(Phase::kBackward);
        if (!backward->AdvanceBackward()) backward = nullptr;
      }
    }
  }

  static std::pair<int, int> Key(const v1::Work& work) { return {work.stage(), work.microbatch()}; }

  nn::Chain& Begin(const v1::Work& work) {
    nn::Chain& chain =
        chains_.try_emplace(Key(work), machine_.kernels, machine_.timer).first->second;
    machine_.build(work, chain);
    return chain;
  }
  nn::Chain& Find(const v1::Work& work) { return chains_.at(Key(work)); }
  void End(const v1::Work& work) { chains_.erase(Key(work)); }

  const Machine& machine_;
  std::map<std::pair<int, int>, nn::Chain> chains_;
  comm::Pending reductions_;
};

}  // namespace

void Interpret(const v1::Program& program, const Machine& machine) {
  Interpreter(machine).Run(program);
}

}  // namespace baton::engine
