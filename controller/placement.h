#ifndef BATON_CONTROLLER_PLACEMENT_H_
#define BATON_CONTROLLER_PLACEMENT_H_

#include <span>
#include <string>
#include <vector>

#include "baton/v1/job.pb.h"

namespace baton::controller {

// A worker that can take ranks.
struct Offer {
  std::string worker_id;
  std::string name;
  v1::Device device;
  int slots;
  // Ascending.
  std::vector<int> free_slots;
};

// A pending job.
struct Demand {
  std::string name;
  v1::Device device;
  int ranks;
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
};

// Returns a placement for each job of `queue`, which is oldest first.
//
// Each kind of device has its own first-in, first-out line, so small jobs cannot starve a large
// one. A job that would not fit even on idle workers stands in no line. `auto` joins the GPU line
// if there are enough GPUs, busy or not. A job gets as few workers as possible, each with
// consecutive ranks.
std::vector<Placement> Place(std::span<const Demand> queue, std::vector<Offer> offers);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_PLACEMENT_H_
