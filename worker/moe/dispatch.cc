#include "worker/moe/dispatch.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "base/activity.h"
#include "worker/moe/selection.h"
#include "worker/nn/host_copy.h"

namespace baton::moe {
namespace {

int64_t Total(at::IntArrayRef rows) { return std::reduce(rows.begin(), rows.end()); }

std::vector<int64_t> ListOf(const Tensor& host) {
  const Tensor flat = host.contiguous();
  return {flat.const_data_ptr<int64_t>(), flat.const_data_ptr<int64_t>() + flat.numel()};
}

// [ranks, 1]: how many tokens have a slot on each.
Tensor CountCopies(const Decision& decision, int64_t ranks) {
  return Tally(decision.experts, decision.kept, decision.counts.size(0))
      .unflatten(1, {ranks, -1})
      .amax(2)
      .sum(0)
      .unsqueeze(1);
}

}  // namespace

Dispatch::Dispatch(const comm::Communicator& group, const Decision& decision) : group_(group) {
  const int64_t experts = decision.counts.size(0) / group.size();
  sharing_ = std::min(experts, decision.experts.size(1));
  const bool shares = sharing_ > 1;

  // [sent or received, rank, the slots of each of its experts and then perhaps its copies]
  Tensor counts = decision.counts.view({group.size(), experts});
  if (shares) counts = at::cat({counts, CountCopies(decision, group.size())}, 1);
  counts = counts.repeat({2, 1, 1});
  group.AllToAll(counts[0], {}, counts[1], {}).Wait();
  const Tensor host = [&] {
    // On a GPU, this is where the host waits.
    const Activity::Waiting waiting("the counts of an all-to-all");
    return (shares ? at::cat({counts.flatten(), decision.token_of_slot}) : counts.flatten()).cpu();
  }();
  counts = host.narrow(0, 0, counts.numel()).view(counts.sizes());

  const Tensor slots = counts.narrow(2, 0, experts);
  copy_lanes_ = slot_lanes_ = {ListOf(slots[0].sum(1)), ListOf(slots[1].sum(1)),
                               decision.token_of_slot.size(0)};
  copies_ = decision.slots();
  if (shares) {
    const Tensor copies = counts.select(2, experts);
    copy_lanes_ = {ListOf(copies[0]), ListOf(copies[1]), copies[0].sum().item<int64_t>()};
    PlanDepartures(host.slice(0, counts.numel()), decision);
  }
  PlanArrivals(slots[1].contiguous(), decision.counts.device());
}

void Dispatch::PlanDepartures(const Tensor& token_of_slot, const Decision& decision) {
  const int64_t tokens = decision.experts.size(0);
  const int64_t most = std::min<int64_t>(decision.experts.size(1), group_.size());
  // One tensor, for one copy to the device.
  const std::vector<int64_t> sizes = {copy_lanes_.own, tokens * most, Total(slot_lanes_.sent)};
  const Tensor plan = token_of_slot.new_full({Total(sizes)}, kernels::kNoRow);
  auto* token_of_copy = plan.mutable_data_ptr<int64_t>();
  int64_t* copies_of_token = token_of_copy + sizes[0];
  int64_t* seat = copies_of_token + sizes[1];

  struct Traveller {
    int rank = -1;
    int copies = 0;
    int64_t next_seat = 0;
  };
  std::vector<Traveller> travellers(tokens);
  const auto* token = token_of_slot.const_data_ptr<int64_t>();
  int64_t copies = 0;
  for (int rank = 0; rank < group_.size(); ++rank) {
    const int64_t first_copy = copies;
    for (int64_t i = 0; i < slot_lanes_.sent[rank]; ++i, ++token) {
      Traveller& traveller = travellers[*token];
      if (std::exchange(traveller.rank, rank) != rank) {
        traveller.next_seat = (copies - first_copy) * sharing_;
        copies_of_token[*token * most + traveller.copies++] = copies;
        token_of_copy[copies++] = *token;
      }
      *seat++ = traveller.next_seat++;
    }
  }
  const Tensors parts = nn::ToDevice(plan, decision.counts.device()).split_with_sizes(sizes);
  copies_ = {parts[0], parts[1].view({tokens, most})};
  seats_ = parts[2];
}

// Slots arrive ordered by rank, and experts need them ordered by expert.
void Dispatch::PlanArrivals(const Tensor& received, at::Device device) {
  const Tensor sizes = received.sum(0);
  groups_ = std::make_shared<kernels::RowGroups>(nn::ToDevice(sizes, device), sizes);
  const int64_t experts = received.size(1);
  if (experts == 1) return;

  std::vector<int64_t> next(experts);
  std::exclusive_scan(groups_->HostSizes().begin(), groups_->HostSizes().end(), next.begin(),
                      int64_t{0});
  const int64_t slots = Total(slot_lanes_.received);
  const Tensor plan = received.new_empty({3, slots});
  auto* source = plan.mutable_data_ptr<int64_t>();
  int64_t* destination = source + slots;
  int64_t* seat_offset = destination + slots;
  const auto* count = received.const_data_ptr<int64_t>();
  int64_t arrived = 0;
  int64_t earlier_seats = 0;
  for (const int64_t copies : copy_lanes_.received) {
    for (int64_t expert = 0; expert < experts; ++expert, ++count) {
      for (int64_t i = 0; i < *count; ++i, ++arrived) {
        const int64_t slot = destination[arrived] = next[expert]++;
        source[slot] = arrived;
        seat_offset[slot] = earlier_seats;
      }
    }
    earlier_seats += copies * sharing_;
  }
  const Tensor parts = nn::ToDevice(plan, device);
  from_slots_ = {parts[0], parts[1].unsqueeze(1)};
  seat_offsets_ = parts[2];
}

const nn::Permutation& Dispatch::FromCopies() {
  if (sharing_ == 1) return from_slots_;
  if (from_copies_.moves()) return from_copies_;
  const Tensor seats = std::exchange(seats_, {}).take(from_slots_.source).add_(seat_offsets_);
  const Tensor slot_of_seat =
      seats.new_full({Total(copy_lanes_.received) * sharing_}, kernels::kNoRow)
          .scatter_(0, seats, at::arange(seats.size(0), seats.options()));
  return from_copies_ = {seats.div(sharing_, "trunc"),
                         slot_of_seat.unflatten(0, {Total(copy_lanes_.received), sharing_})};
}

comm::Pending Dispatch::ToExperts(Tensors& tensors) {
  comm::Pending pending;
  if (sharing_ > 1 && !std::exchange(seats_sent_, true)) pending = SlotsToExperts(seats_);
  for (Tensor& tensor : tensors) pending.Add(Out(tensor, LanesOf(tensor, tensors)));
  return pending;
}

comm::Pending Dispatch::FromExperts(Tensors& tensors) const {
  comm::Pending pending;
  for (Tensor& tensor : tensors) pending.Add(Back(tensor, LanesOf(tensor, tensors)));
  return pending;
}

comm::Pending Dispatch::SlotsToExperts(Tensor& tensor) const { return Out(tensor, slot_lanes_); }

comm::Pending Dispatch::Out(Tensor& tensor, const Lanes& lanes) const {
  return Move(tensor, lanes.sent, lanes.received, Total(lanes.received));
}

comm::Pending Dispatch::Back(Tensor& tensor, const Lanes& lanes) const {
  return Move(tensor, lanes.received, lanes.sent, lanes.own);
}

comm::Pending Dispatch::Move(Tensor& tensor, const std::vector<int64_t>& out,
                             const std::vector<int64_t>& in, int64_t rows) const {
  std::vector<int64_t> shape = tensor.sizes().vec();
  shape[0] = rows;
  const Tensor leaving = std::exchange(tensor, tensor.new_empty(shape)).contiguous();
  const int64_t arriving = Total(in);
  if (arriving < rows) tensor.slice(0, arriving).zero_();
  return group_.AllToAll(leaving.narrow(0, 0, Total(out)), out, tensor.narrow(0, 0, arriving), in);
}

}  // namespace baton::moe
