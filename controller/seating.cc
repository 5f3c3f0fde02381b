#include "controller/seating.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace baton::controller {
namespace {

// The fullest worker that can take all `ranks`, which keeps emptier ones for larger jobs; or else
// the emptiest.
Offer& BestOffer(std::span<Offer> offers, int ranks) {
  return *std::ranges::min_element(offers, {}, [ranks](const Offer& offer) {
    const int free = offer.free_slots.size();
    return free >= ranks ? std::pair(0, free) : std::pair(1, -free);
  });
}

}  // namespace

// Seats the largest groups first, and splits one only when no worker has room for it. Each size
// divides the one before, so every run of seats starts where a group does. Tensor groups go before
// expert groups, since nothing hides their collectives.
std::vector<Seat> TakeSeats(std::span<Offer> offers, const Gang& gang) {
  std::vector<Seat> seats;
  for (const int group :
       {std::lcm(gang.tensor, gang.expert), gang.tensor, std::gcd(gang.tensor, gang.expert), 1}) {
    while (const int ranks = gang.ranks - std::ssize(seats)) {
      Offer& offer = BestOffer(offers, ranks);
      const int count = std::min<int>(ranks, offer.free_slots.size()) / group * group;
      if (count == 0) break;
      for (int i = 0; i < count; ++i) {
        seats.push_back({offer.worker_id, offer.name, offer.free_slots[i], offer.node});
      }
      offer.free_slots.erase(offer.free_slots.begin(), offer.free_slots.begin() + count);
    }
  }
  return seats;
}

}  // namespace baton::controller
