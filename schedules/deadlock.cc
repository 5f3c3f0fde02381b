#include "schedules/deadlock.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"

namespace baton::schedules {
namespace {

std::string Describe(const Operation& operation) {
  if (const auto* collective = std::get_if<Collective>(&operation)) {
    return absl::StrCat(collective->label, " in its ", GroupName(collective->group), " group");
  }
  const auto& exchange = std::get<PeerExchange>(operation);
  return exchange.sends.empty() ? absl::StrCat("receiving ", exchange.receives[0].label,
                                               " from rank ", exchange.receives[0].peer)
                                : absl::StrCat("sending ", exchange.sends[0].label, " to rank ",
                                               exchange.sends[0].peer);
}

// Runs the ranks until none can move. Each rank arrives at each operation once, so the cost is
// linear in the number of operations.
class Simulation {
 public:
  Simulation(const Mesh& mesh, std::vector<std::vector<Operation>> operations)
      : mesh_(mesh), operations_(std::move(operations)), ranks_(operations_.size()) {}

  absl::Status Run() {
    ready_.resize(ranks_.size());
    std::iota(ready_.rbegin(), ready_.rend(), 0);
    while (!ready_.empty()) {
      const int rank = ready_.back();
      ready_.pop_back();
      RETURN_IF_ERROR(Arrive(rank));
    }
    return ReportStuckRanks();
  }

 private:
  struct Rank {
    size_t position = 0;
    bool waiting = false;
  };

  Operation& Current(int rank) { return operations_[rank][ranks_[rank].position]; }

  void Finish(int rank) {
    ranks_[rank] = {.position = ranks_[rank].position + 1};
    ready_.push_back(rank);
  }

  absl::Status Arrive(int rank) {
    if (ranks_[rank].position == operations_[rank].size()) return absl::OkStatus();
    ranks_[rank].waiting = true;
    if (const auto* collective = std::get_if<Collective>(&Current(rank))) {
      return Join(rank, *collective);
    }
    return Exchange(rank);
  }

  absl::Status Join(int rank, const Collective& collective) {
    const std::vector<int> members = mesh_.Members(collective.group, rank);
    std::vector<int>& arrived = arrived_[{collective.group, members.front()}];
    arrived.push_back(rank);
    if (std::get<Collective>(Current(arrived.front())).label != collective.label) {
      return absl::InternalError(absl::StrFormat("rank %d issues %s where rank %d issues %s", rank,
                                                 Describe(collective), arrived.front(),
                                                 Describe(Current(arrived.front()))));
    }
    if (arrived.size() == members.size()) {
      for (const int member : std::exchange(arrived, {})) Finish(member);
    }
    return absl::OkStatus();
  }

  absl::Status Exchange(int rank) {
    const auto& exchange = std::get<PeerExchange>(Current(rank));
    std::vector<int> peers;
    for (const auto* messages : {&exchange.sends, &exchange.receives}) {
      for (const PeerMessage& message : *messages) peers.push_back(message.peer);
    }
    for (const int peer : peers) {
      if (peer == rank || peer < 0 || peer >= mesh_.size()) {
        return absl::InternalError(absl::StrFormat("rank %d names rank %d as a peer", rank, peer));
      }
      if (!ranks_[peer].waiting || !std::holds_alternative<PeerExchange>(Current(peer))) continue;
      RETURN_IF_ERROR(Deliver(rank, peer));
      RETURN_IF_ERROR(Deliver(peer, rank));
      FinishIfDelivered(peer);
    }
    FinishIfDelivered(rank);
    return absl::OkStatus();
  }

  // Removes the messages that both sides have posted.
  absl::Status Deliver(int sender, int receiver) {
    auto& sends = std::get<PeerExchange>(Current(sender)).sends;
    auto& receives = std::get<PeerExchange>(Current(receiver)).receives;
    while (true) {
      const auto send = std::ranges::find(sends, receiver, &PeerMessage::peer);
      const auto receive = std::ranges::find(receives, sender, &PeerMessage::peer);
      if (send == sends.end() || receive == receives.end()) return absl::OkStatus();
      if (send->label != receive->label) {
        return absl::InternalError(absl::StrFormat("rank %d sends %s where rank %d expects %s",
                                                   sender, send->label, receiver, receive->label));
      }
      sends.erase(send);
      receives.erase(receive);
    }
  }

  void FinishIfDelivered(int rank) {
    const auto& exchange = std::get<PeerExchange>(Current(rank));
    if (exchange.sends.empty() && exchange.receives.empty()) Finish(rank);
  }

  absl::Status ReportStuckRanks() {
    constexpr int kMostNamed = 8;
    std::string report;
    int stuck = 0;
    for (int rank = 0; rank < std::ssize(ranks_) && stuck < kMostNamed; ++rank) {
      if (!ranks_[rank].waiting) continue;
      absl::StrAppend(&report, stuck++ == 0 ? "deadlock: " : "; ", "rank ", rank, " waits at ",
                      Describe(Current(rank)));
    }
    return stuck == 0 ? absl::OkStatus() : absl::InternalError(report);
  }

  const Mesh& mesh_;
  std::vector<std::vector<Operation>> operations_;
  std::vector<Rank> ranks_;
  std::vector<int> ready_;
  // The ranks waiting in each communicator, which is named by its lowest rank.
  std::map<std::pair<Group, int>, std::vector<int>> arrived_;
};

}  // namespace

absl::Status CheckForDeadlock(const Mesh& mesh, std::vector<std::vector<Operation>> operations) {
  return Simulation(mesh, std::move(operations)).Run();
}

}  // namespace baton::schedules
