#ifndef BATON_SCHEDULES_PROGRAMS_H_
#define BATON_SCHEDULES_PROGRAMS_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "baton/v1/program.pb.h"
#include "schedules/mesh.h"
#include "schedules/orders.h"

namespace baton::schedules {

// Turns any schedule's orders into one program a pipeline rank, by adding the transfers and, where
// there are gradients, their reduction. It fails if a task's input is never made.
//
// Each message gets a moment in a simulated run, between the task that makes it and the task that
// needs it, and both of its ranks post it at that point of their programs. So all ranks follow one
// order of events, and cannot deadlock whatever the real timing. The moment is the first at which
// neither rank computes, so that neither waits for the other.
absl::StatusOr<std::vector<v1::Program>> BuildPrograms(const Mesh& mesh,
                                                       std::span<const Order> orders);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_PROGRAMS_H_
