#ifndef BATON_CONTROLLER_PLACEMENT_H_
#define BATON_CONTROLLER_PLACEMENT_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"
#include "planner/automatic.h"

namespace baton::controller {

// A worker that can take ranks.
struct Offer {
  std::string worker_id;
  std::string name;
  v1::Device device;
  int slots;
  // Ascending.
  std::vector<int> free_slots;
  int64_t slot_memory = 0;
};

// A pending job.
struct Demand {
  std::string name;
  v1::Device device;
  int ranks;
  // The sizes of its groups of consecutive ranks.
  int tensor = 1;
  int expert = 1;
  // For `parallelism: auto`, in place of those three: the best layout, or why none fits.
  std::function<absl::StatusOr<v1::Parallelism>(const planner::Devices&)> choose = nullptr;
};

struct Seat {
  std::string worker_id;
  std::string worker_name;
  int slot;
};

// Either a seat for every rank, or none and the reason.
struct Placement {
  v1::Device device = v1::DEVICE_UNSPECIFIED;
  std::vector<Seat> seats;
  std::string pending_reason;
  // What Demand::choose gave for these seats.
  std::optional<v1::Parallelism> layout = std::nullopt;
};

// Returns a placement for each job of `queue`, which is oldest first.
//
// Each kind of device has its own first-in, first-out line, so small jobs cannot starve a large
// one. A job that would not fit even on idle workers stands in no line. `auto` joins the GPU line
// if there are enough GPUs, busy or not. A job's tensor and expert groups stay inside
// workers as far as the free slots allow, and beyond that it gets as few workers as possible. An
// automatic layout is chosen for the free slots, and waits only if none fits them.
std::vector<Placement> Place(std::span<const Demand> queue, std::vector<Offer> offers);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_PLACEMENT_H_
