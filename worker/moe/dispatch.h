#ifndef BATON_WORKER_MOE_DISPATCH_H_
#define BATON_WORKER_MOE_DISPATCH_H_

#include <cstdint>
#include <vector>

#include "worker/comm/communicator.h"
#include "worker/moe/router.h"
#include "worker/nn/operations.h"

namespace baton::moe {

using nn::Tensor;
using nn::Tensors;

// How one microbatch's tokens travel to their experts' ranks and back. A rank gets one copy of a
// token, however many of its experts the token chose, and returns the sum of their outputs.
class Dispatch {
 public:
  // Swaps counts with the group. It is the layer's one wait for the device.
  Dispatch(const comm::Communicator& group, const Decision& decision);

  // From this rank's tokens to the copies that leave.
  const nn::Permutation& copies() const { return copies_; }

  // Each replaces the tensors with those that will arrive. The last has a row for each copy, and
  // any others a row for each slot. One is the gradient of the other. Slots that are not kept stay
  // here, and come back as zeros.
  comm::Pending ToExperts(Tensors& tensors);
  comm::Pending FromExperts(Tensors& tensors) const;
  // As ToExperts, for one tensor with a row for each slot.
  comm::Pending SlotsToExperts(Tensor& tensor) const;

  // These lead to the slots of this rank's experts, in the experts' order: from the slots as they
  // arrived, and from the copies. The second is known once the first ToExperts has finished.
  const nn::Permutation& from_slots() const { return from_slots_; }
  const nn::Permutation& FromCopies();

  // The slots of each of this rank's experts.
  const nn::SharedGroups& groups() const { return groups_; }

 private:
  // Rows for each rank.
  struct Lanes {
    std::vector<int64_t> sent, received;
    // Those sent, and those that stay.
    int64_t own;
  };

  void PlanDepartures(const Tensor& token_of_slot, const Decision& decision);
  void PlanArrivals(const Tensor& received, at::Device device);
  const Lanes& LanesOf(const Tensor& one, const Tensors& all) const {
    return &one == &all.back() ? copy_lanes_ : slot_lanes_;
  }
  comm::Pending Out(Tensor& tensor, const Lanes& lanes) const;
  comm::Pending Back(Tensor& tensor, const Lanes& lanes) const;
  comm::Pending Move(Tensor& tensor, const std::vector<int64_t>& out,
                     const std::vector<int64_t>& in, int64_t rows) const;

  const comm::Communicator& group_;
  // The most slots that one copy serves. If it is 1, copies and slots are the same.
  int64_t sharing_;
  Lanes slot_lanes_;
  Lanes copy_lanes_;
  nn::SharedGroups groups_;
  nn::Permutation copies_;
  nn::Permutation from_slots_;
  nn::Permutation from_copies_;
  // A slot's seat is its copy's number in the message, times sharing_, plus the number of that
  // copy's earlier slots. These are the seats of the slots that leave, and then of those that
  // arrive.
  Tensor seats_;
  bool seats_sent_ = false;
  // For each slot in the experts' order: the seats in the messages before its own.
  Tensor seat_offsets_;
};

}  // namespace baton::moe

#endif  // BATON_WORKER_MOE_DISPATCH_H_
