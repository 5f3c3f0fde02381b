#include "controller/placement.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "schedules/mesh.h"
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

// Seats the largest groups first, and splits one only when no worker has room for it. Each size
// divides the one before, so every run of seats starts where a group does. Tensor groups go before
// expert groups, since nothing hides their collectives.
std::vector<Seat> TakeSeats(Pool& pool, const Demand& job) {
  std::vector<Seat> seats;
  pool.free -= job.ranks;
  for (const int group :
       {std::lcm(job.tensor, job.expert), job.tensor, std::gcd(job.tensor, job.expert), 1}) {
    while (const int ranks = job.ranks - std::ssize(seats)) {
      Offer& offer = BestOffer(pool, ranks);
      const int count = std::min<int>(ranks, offer.free_slots.size()) / group * group;
      if (count == 0) break;
      for (int i = 0; i < count; ++i) {
        seats.push_back({offer.worker_id, offer.name, offer.free_slots[i]});
      }
      offer.free_slots.erase(offer.free_slots.begin(), offer.free_slots.begin() + count);
    }
  }
  return seats;
}

// The pool's free slots, or all of them. A layout must suit the smallest.
planner::Devices DevicesOf(const Pool& pool, v1::Device device, bool only_free) {
  planner::Devices devices = {.kind = device, .count = 0};
  for (const Offer& offer : pool.offers) {
    const int count = only_free ? offer.free_slots.size() : offer.slots;
    if (count == 0) continue;
    if (devices.count == 0 || offer.slot_memory < devices.memory)
      devices.memory = offer.slot_memory;
    devices.count += count;
    devices.per_node = std::max(devices.per_node, count);
  }
  return devices;
}

// Gives an automatic `job` its sizes: for the free slots if it can start, or else for all.
absl::StatusOr<v1::Parallelism> ChooseLayout(const Pool& pool, v1::Device device, Demand& job) {
  absl::StatusOr<v1::Parallelism> layout;
  if (pool.first_in_line == nullptr && pool.free > 0) {
    layout = job.choose(DevicesOf(pool, device, /*only_free=*/true));
  }
  if (!layout.ok()) layout = job.choose(DevicesOf(pool, device, /*only_free=*/false));
  if (!layout.ok()) return layout;
  job.ranks = schedules::WorldSize(*layout);
  job.tensor = layout->tensor();
  job.expert = layout->expert();
  return layout;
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
  for (const Demand& queued : queue) {
    Demand job = queued;
    if (job.choose) job.ranks = 1;
    v1::Device device = job.device;
    if (device == v1::DEVICE_AUTO) device = gpus >= job.ranks ? v1::DEVICE_CUDA : v1::DEVICE_CPU;
    Pool& pool = pools[device];
    Placement& placement = placements.emplace_back();
    if (job.choose && pool.slots > 0) {
      const absl::StatusOr<v1::Parallelism> layout = ChooseLayout(pool, device, job);
      if (!layout.ok()) {
        placement.pending_reason = layout.status().message();
        continue;
      }
      placement.layout = *layout;
    }
    if (pool.slots < job.ranks) {
      const bool mixed = job.device == v1::DEVICE_AUTO && pool.slots + gpus >= job.ranks;
      placement.pending_reason = absl::StrCat("needs ", Slots(job.ranks, job.device),
                                              mixed ? " of one kind" : "", ", but ", cluster);
    } else if (pool.first_in_line != nullptr) {
      placement.pending_reason =
          absl::StrCat("needs ", Slots(job.ranks, device), ", and is queued behind job ",
                       pool.first_in_line->name);
    } else if (pool.free < job.ranks) {
      pool.first_in_line = &queued;
      placement.pending_reason =
          absl::StrCat("needs ", Slots(job.ranks, device), ", but ", pool.free, " of ", pool.slots,
                       pool.free == 1 ? " is free" : " are free");
    } else {
      placement.device = device;
      placement.seats = TakeSeats(pool, job);
    }
  }
  return placements;
}

}  // namespace baton::controller
