#include "schedules/verifier.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "schedules/deadlock.h"

namespace baton::schedules {
namespace {

// What a rank must hold for an instruction to run. Each is made once and used up once.
enum class Item { kActivation, kForwardState, kGradient, kDeferredWork, kWeightGradient };

using Resource = std::tuple<Item, int /*stage*/, int /*microbatch*/>;

std::string Describe(const Resource& resource) {
  constexpr const char* kNames[] = {"the input", "the forward", "the output gradient",
                                    "the deferred work", "the weight gradient"};
  const auto& [item, stage, microbatch] = resource;
  return absl::StrCat(kNames[static_cast<int>(item)], " of stage ", stage, " microbatch ",
                      microbatch);
}

Resource Carried(const v1::Message& message) {
  return {message.gradient() ? Item::kGradient : Item::kActivation, message.consumer().stage(),
          message.consumer().microbatch()};
}

// Follows one program. Since every resource is made and used once, a program set that uses up the
// first stage's inputs, leaves nothing over and reduces every stage has done all of the work.
class Ledger {
 public:
  Ledger(int stages, int microbatches, bool holds_first_stage)
      : stages_(stages), microbatches_(microbatches) {
    if (!holds_first_stage) return;
    for (int i = 0; i < microbatches; ++i) held_.emplace(Item::kActivation, 0, i);
  }

  absl::Status Apply(const v1::Instruction& instruction) {
    switch (instruction.action_case()) {
      case v1::Instruction::kForward:
        return Forward(instruction.forward());
      case v1::Instruction::kBackward:
        return Backward(instruction.backward(), Item::kWeightGradient);
      case v1::Instruction::kInputGradient:
        return Backward(instruction.input_gradient(), Item::kDeferredWork);
      case v1::Instruction::kWeightGradient:
        RETURN_IF_ERROR(Take(Item::kDeferredWork, instruction.weight_gradient()));
        Give(Item::kWeightGradient, instruction.weight_gradient());
        return absl::OkStatus();
      case v1::Instruction::kPair:
        return Pair(instruction.pair());
      case v1::Instruction::kTransfer:
        for (const auto& message : instruction.transfer().sends()) {
          RETURN_IF_ERROR(Take(Carried(message)));
        }
        for (const auto& message : instruction.transfer().receives()) {
          held_.insert(Carried(message));
        }
        return absl::OkStatus();
      case v1::Instruction::kReduceGradients:
        for (int i = 0; i < microbatches_; ++i) {
          RETURN_IF_ERROR(Take({Item::kWeightGradient, instruction.reduce_gradients().stage(), i}));
        }
        return absl::OkStatus();
      case v1::Instruction::ACTION_NOT_SET:
        break;
    }
    return absl::InternalError("is empty");
  }

  absl::Status CheckNothingLeft() const {
    if (held_.empty()) return absl::OkStatus();
    return absl::InternalError(absl::StrCat("never uses ", Describe(*held_.begin())));
  }

 private:
  absl::Status Take(const Resource& resource) {
    if (held_.erase(resource) == 1) return absl::OkStatus();
    return absl::InternalError(absl::StrCat("needs ", Describe(resource)));
  }
  absl::Status Take(Item item, const v1::Work& work) {
    return Take({item, work.stage(), work.microbatch()});
  }
  void Give(Item item, const v1::Work& work, int stage_offset = 0) {
    held_.emplace(item, work.stage() + stage_offset, work.microbatch());
  }

  absl::Status Forward(const v1::Work& work) {
    RETURN_IF_ERROR(Take(Item::kActivation, work));
    Give(Item::kForwardState, work);
    if (work.stage() == stages_ - 1) {
      Give(Item::kGradient, work);
    } else {
      Give(Item::kActivation, work, 1);
    }
    return absl::OkStatus();
  }

  absl::Status Backward(const v1::Work& work, Item result) {
    RETURN_IF_ERROR(Take(Item::kForwardState, work));
    RETURN_IF_ERROR(Take(Item::kGradient, work));
    Give(result, work);
    if (work.stage() > 0) Give(Item::kGradient, work, -1);
    return absl::OkStatus();
  }

  // The halves run in turns, so neither may need the other. A backward never makes a forward's
  // input, which makes this order the strict one.
  absl::Status Pair(const v1::Pair& pair) {
    RETURN_IF_ERROR(Backward(pair.backward(), Item::kWeightGradient));
    return Forward(pair.forward());
  }

  const int stages_;
  const int microbatches_;
  std::set<Resource> held_;
};

// The pipeline rank of each stage.
absl::StatusOr<std::map<int, int>> FindStages(std::span<const v1::Program> programs) {
  std::map<int, int> owners;
  for (int rank = 0; rank < std::ssize(programs); ++rank) {
    for (const v1::Instruction& instruction : programs[rank].instructions()) {
      if (!instruction.has_forward() && !instruction.has_pair()) continue;
      const int stage =
          (instruction.has_pair() ? instruction.pair().forward() : instruction.forward()).stage();
      if (owners.try_emplace(stage, rank).first->second != rank) {
        return absl::InternalError(absl::StrCat("stage ", stage, " runs on two ranks"));
      }
    }
  }
  if (!owners.contains(0)) return absl::InternalError("no rank runs stage 0");
  return owners;
}

std::vector<Operation> Communication(const Mesh& mesh, int rank, const v1::Program& program) {
  std::vector<Operation> operations;
  const auto to_peers = [&](const auto& messages) {
    std::vector<PeerMessage> result;
    result.reserve(messages.size());
    for (const v1::Message& message : messages) {
      result.push_back({mesh.PipelinePeer(rank, message.peer()), Describe(Carried(message))});
    }
    return result;
  };
  for (int i = 0; i < program.instructions_size(); ++i) {
    const v1::Instruction& instruction = program.instructions(i);
    const std::string label = absl::StrCat("instruction ", i);
    if (instruction.has_transfer()) {
      operations.emplace_back(PeerExchange{to_peers(instruction.transfer().sends()),
                                           to_peers(instruction.transfer().receives())});
    } else if (instruction.has_reduce_gradients()) {
      operations.emplace_back(Collective{Group::kData, label});
      operations.emplace_back(Collective{Group::kExpertData, label});
    } else if (!instruction.has_weight_gradient()) {
      operations.emplace_back(Collective{Group::kExpert, label});
    }
  }
  return operations;
}

}  // namespace

absl::Status VerifyPrograms(const Mesh& mesh, std::span<const v1::Program> programs,
                            int microbatches) {
  ASSIGN_OR_RETURN(const auto owners, FindStages(programs));
  for (int rank = 0; rank < std::ssize(programs); ++rank) {
    Ledger ledger(owners.rbegin()->first + 1, microbatches, owners.at(0) == rank);
    for (int i = 0; i < programs[rank].instructions_size(); ++i) {
      RETURN_IF_ERROR(WithContext(ledger.Apply(programs[rank].instructions(i)),
                                  absl::StrCat("pipeline rank ", rank, ", instruction ", i)));
    }
    RETURN_IF_ERROR(WithContext(ledger.CheckNothingLeft(), absl::StrCat("pipeline rank ", rank)));
  }
  std::vector<std::vector<Operation>> operations;
  operations.reserve(mesh.size());
  for (int rank = 0; rank < mesh.size(); ++rank) {
    operations.push_back(Communication(mesh, rank, programs[mesh.PipelineIndex(rank)]));
  }
  return CheckForDeadlock(mesh, std::move(operations));
}

}  // namespace baton::schedules
