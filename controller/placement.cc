#include "controller/placement.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "spec/names.h"

namespace baton::controller {
namespace {

// The workers with one kind of device.
struct Pool {
  std::vector<Offer> offers;
  int slots = 0;
  int free = 0;
  // The oldest job that waits for this pool.
  const Demand* first_in_line = nullptr;
};

std::string Slots(int count, v1::Device device) {
  return absl::StrCat(count, " ", device == v1::DEVICE_AUTO ? "" : spec::EnumName(device) + " ",
                      count == 1 ? "slot" : "slots");
}

// The fullest worker that can take all `ranks`, which keeps emptier ones for larger jobs; or else
// the emptiest.
Offer& BestOffer(Pool& pool, int ranks) {
  return *std::ranges::min_element(pool.offers, {}, [ranks](const Offer& offer) {
    const int free = offer.free_slots.size();
    return free >= ranks ? std::pair(0, free) : std::pair(1, -free);
  });
}

std::vector<Seat> TakeSeats(Pool& pool, int ranks) {
  std::vector<Seat> seats;
  pool.free -= ranks;
  while (ranks > 0) {
    Offer& offer = BestOffer(pool, ranks);
    const int count = std::min<int>(ranks, offer.free_slots.size());
    for (int i = 0; i < count; ++i) {
      seats.push_back({offer.worker_id, offer.name, offer.free_slots[i]});
    }
    offer.free_slots.erase(offer.free_slots.begin(), offer.free_slots.begin() + count);
    ranks -= count;
  }
  return seats;
}

}  // namespace

std::vector<Placement> Place(std::span<const Demand> queue, std::vector<Offer> offers) {
  const bool no_workers = offers.empty();
  std::map<v1::Device, Pool> pools;
  for (Offer& offer : offers) {
    Pool& pool = pools[offer.device];
    pool.slots += offer.slots;
    pool.free += offer.free_slots.size();
    pool.offers.push_back(std::move(offer));
  }
  const int gpus = pools[v1::DEVICE_CUDA].slots;
  const std::string cluster =
      no_workers
          ? "no worker is connected"
          : absl::StrCat("the workers have ", Slots(pools[v1::DEVICE_CPU].slots, v1::DEVICE_CPU),
                         " and ", Slots(gpus, v1::DEVICE_CUDA));

  std::vector<Placement> placements;
  for (const Demand& job : queue) {
    v1::Device device = job.device;
    if (device == v1::DEVICE_AUTO) device = gpus >= job.ranks ? v1::DEVICE_CUDA : v1::DEVICE_CPU;
    Pool& pool = pools[device];
    Placement& placement = placements.emplace_back();
    if (pool.slots < job.ranks) {
      const bool mixed = job.device == v1::DEVICE_AUTO && pool.slots + gpus >= job.ranks;
      placement.pending_reason = absl::StrCat("needs ", Slots(job.ranks, job.device),
                                              mixed ? " of one kind" : "", ", but ", cluster);
    } else if (pool.first_in_line != nullptr) {
      placement.pending_reason =
          absl::StrCat("needs ", Slots(job.ranks, device), ", and is queued behind job ",
                       pool.first_in_line->name);
    } else if (pool.free < job.ranks) {
      pool.first_in_line = &job;
      placement.pending_reason =
          absl::StrCat("needs ", Slots(job.ranks, device), ", but ", pool.free, " of ", pool.slots,
                       pool.free == 1 ? " is free" : " are free");
    } else {
      placement.device = device;
      placement.seats = TakeSeats(pool, job.ranks);
    }
  }
  return placements;
}

}  // namespace baton::controller
