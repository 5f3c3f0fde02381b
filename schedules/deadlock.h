#ifndef BATON_SCHEDULES_DEADLOCK_H_
#define BATON_SCHEDULES_DEADLOCK_H_

#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "schedules/mesh.h"

namespace baton::schedules {

struct Collective {
  Group group;
  // All members must give the same.
  std::string label;
};

struct PeerMessage {
  int peer;
  // Both sides must give the same.
  std::string label;
};

struct PeerExchange {
  std::vector<PeerMessage> sends;
  std::vector<PeerMessage> receives;
};

using Operation = std::variant<Collective, PeerExchange>;

// Proves that the operations, one list a rank in the order of issue, all finish under NCCL's
// strictest behaviour: a rank's operation starts only after its previous one has finished, on
// whichever communicator; sends are unbuffered; and messages pair by order, not by tag.
absl::Status CheckForDeadlock(const Mesh& mesh, std::vector<std::vector<Operation>> operations);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_DEADLOCK_H_
