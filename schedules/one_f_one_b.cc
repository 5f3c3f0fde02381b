#include "schedules/one_f_one_b.h"

#include <algorithm>
#include <utility>

namespace baton::schedules {
namespace {

void SetWork(v1::Work* work, int stage, int microbatch) {
  work->set_stage(stage);
  work->set_microbatch(microbatch);
}

v1::Program RankProgram(int stage, int stages, int microbatches) {
  v1::Program program;
  // Sends are unbuffered, so a send and a receive with the same neighbour must form one group.
  v1::Transfer transfer;
  const auto flush = [&] {
    if (transfer.sends_size() + transfer.receives_size() == 0) return;
    *program.add_instructions()->mutable_transfer() = std::exchange(transfer, {});
  };
  const auto describe = [](v1::Message* message, int peer, int consumer, int microbatch,
                           bool gradient) {
    message->set_peer(peer);
    message->set_gradient(gradient);
    SetWork(message->mutable_consumer(), consumer, microbatch);
  };
  const auto compute = [&](int microbatch, bool backward) {
    const int source = backward ? stage + 1 : stage - 1;
    const int target = backward ? stage - 1 : stage + 1;
    if (transfer.sends_size() > 0 && transfer.sends(0).peer() != source) flush();
    if (source >= 0 && source < stages) {
      describe(transfer.add_receives(), source, stage, microbatch, backward);
    }
    flush();
    v1::Instruction* instruction = program.add_instructions();
    SetWork(backward ? instruction->mutable_backward() : instruction->mutable_forward(), stage,
            microbatch);
    if (target >= 0 && target < stages) {
      describe(transfer.add_sends(), target, target, microbatch, backward);
    }
  };

  const int warmup = std::min(stages - stage - 1, microbatches);
  for (int i = 0; i < microbatches + warmup; ++i) {
    if (i < microbatches) compute(i, /*backward=*/false);
    if (i >= warmup) compute(i - warmup, /*backward=*/true);
  }
  flush();
  program.add_instructions()->mutable_reduce_gradients()->set_stage(stage);
  return program;
}

}  // namespace

std::vector<v1::Program> OneFOneB(int ranks, int microbatches) {
  std::vector<v1::Program> programs;
  programs.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    programs.push_back(RankProgram(rank, ranks, microbatches));
  }
  return programs;
}

}  // namespace baton::schedules
