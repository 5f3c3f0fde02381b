#ifndef BATON_SCHEDULES_ORDERS_H_
#define BATON_SCHEDULES_ORDERS_H_

#include <string>
#include <vector>

#include "baton/v1/job.pb.h"

// The schedules: the order in which each pipeline rank computes, without its transfers.

namespace baton::schedules {

// One microbatch on one stage.
struct Work {
  int stage = 0;
  int microbatch = 0;
};

struct Task {
  enum class Kind { kForward, kBackward, kInputGradient, kWeightGradient, kPair };

  Kind kind;
  // For kForward and kPair.
  Work forward = {};
  // For every kind but kForward.
  Work backward = {};

  bool has_forward() const { return kind == Kind::kForward || kind == Kind::kPair; }
  bool has_input_gradient() const {
    return kind != Kind::kForward && kind != Kind::kWeightGradient;
  }
  bool has_weight_gradient() const {
    return kind != Kind::kForward && kind != Kind::kInputGradient;
  }
};

using Order = std::vector<Task>;

// One order a pipeline rank. It reads the layout's schedule, pipeline, chunks and dw_detach, which
// must pass CheckSchedule. Stages lie where Mesh::OwnerOf says.
std::vector<Order> TrainingOrders(const v1::Parallelism& layout, int microbatches);

// Forwards only, on the same stages, for any number of microbatches.
std::vector<Order> EvaluationOrders(const v1::Parallelism& layout, int microbatches);

// Stage, letter and microbatch, such as "3F0", "3B0", "3I0", "3W0" or "0F3&3B1".
std::string Notation(const Task& task);
// The same, separated by spaces.
std::string Notation(const Order& order);

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_ORDERS_H_
