#include "schedules/orders.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "schedules/mesh.h"

namespace baton::schedules {
namespace {

// Writes one rank's order in terms of its chunks, which are its stages in ascending order. Each
// chunk takes its microbatches in turn, and weight gradients are first in, first out.
class OrderWriter {
 public:
  OrderWriter(const Mesh& mesh, int rank) {
    for (int stage = 0; stage < mesh.stages(); ++stage) {
      if (mesh.OwnerOf(stage) == rank) forwards_.push_back({.stage = stage});
    }
    backwards_ = forwards_;
  }

  void Forward(int chunk) {
    order_.push_back({.kind = Task::Kind::kForward, .forward = Next(forwards_[chunk])});
  }

  void Backward(int chunk, bool defer = false) {
    order_.push_back({.kind = defer ? Task::Kind::kInputGradient : Task::Kind::kBackward,
                      .backward = Next(backwards_[chunk])});
    if (defer) deferred_.push(order_.back().backward);
  }

  void Pair(int forward, int backward) {
    order_.push_back({Task::Kind::kPair, Next(forwards_[forward]), Next(backwards_[backward])});
  }

  // Does nothing if none has been put off.
  void WeightGradient() {
    if (deferred_.empty()) return;
    order_.push_back({.kind = Task::Kind::kWeightGradient, .backward = deferred_.front()});
    deferred_.pop();
  }

  Order Finish() && { return std::move(order_); }

 private:
  static Work Next(Work& next) { return {next.stage, next.microbatch++}; }

  std::vector<Work> forwards_;
  std::vector<Work> backwards_;
  std::queue<Work> deferred_;
  Order order_;
};

void OneFOneB(OrderWriter& order, int rank, int ranks, int microbatches) {
  const int warmup = ranks - rank - 1;
  for (int i = 0; i < microbatches + warmup; ++i) {
    if (i < microbatches) order.Forward(0);
    if (i >= warmup) order.Backward(0);
  }
}

// ZB-H1. A rank keeps as many weight gradients in hand as it has ranks before it, which is what
// fills its wait at the end.
void ZeroBubble(OrderWriter& order, int rank, int ranks, int microbatches) {
  const int warmup = ranks - rank - 1;
  for (int i = 0; i < microbatches + warmup; ++i) {
    if (i < microbatches) order.Forward(0);
    if (i >= warmup) order.Backward(0, /*defer=*/true);
    if (i >= warmup + rank) order.WeightGradient();
  }
  for (int i = 0; i < rank; ++i) order.WeightGradient();
}

// Megatron's order: microbatches go through each chunk in rounds of `ranks`. A shorter round would
// leave ranks waiting, so any that are left over lengthen the first rounds instead.
void Interleaved(OrderWriter& order, int rank, int ranks, int microbatches, int chunks) {
  const int rounds = std::max(1, microbatches / ranks);
  const auto length = [&](int round) { return (microbatches + rounds - 1 - round) / rounds; };
  std::vector<int> turns;
  for (int round = 0; round < rounds; ++round) {
    for (int chunk = 0; chunk < chunks; ++chunk) turns.insert(turns.end(), length(round), chunk);
  }
  const int total = microbatches * chunks;
  const int warmup = 2 * (ranks - rank - 1) + (chunks - 1) * length(0);
  for (int i = 0; i < total + warmup; ++i) {
    if (i < total) order.Forward(turns[i]);
    if (i >= warmup) order.Backward(chunks - 1 - turns[i - warmup]);
  }
}

// Chunk 0 is on the way out from rank 0, and chunk 1 on the way back.
void DualPipeV(OrderWriter& order, int rank, int ranks, int microbatches, bool detach) {
  const int later_ranks = ranks - rank - 1;
  for (int i = 0; i < 2 * later_ranks; ++i) order.Forward(0);
  for (int i = 0; i <= rank; ++i) {
    order.Forward(0);
    order.Forward(1);
  }
  for (int i = 0; i < later_ranks; ++i) {
    order.Backward(1, /*defer=*/true);
    order.WeightGradient();
    order.Forward(1);
  }
  for (int i = 0; i < microbatches - 2 * ranks + rank + 1; ++i) {
    if (i == 0 && later_ranks == 0) {
      // This forward can run while the first gradient is still on its way.
      order.Forward(0);
      order.Backward(1);
    } else {
      order.Pair(0, 1);
    }
    order.Pair(1, 0);
  }
  for (int i = 0; i < later_ranks; ++i) {
    order.Backward(1);
    order.Pair(1, 0);
  }
  for (int i = 0; i <= rank; ++i) {
    order.Backward(1, /*defer=*/detach && 2 * i > rank);
    order.Backward(0, /*defer=*/detach && 2 * i + 1 > rank);
  }
  for (int i = 0; i < later_ranks; ++i) {
    order.WeightGradient();
    order.Backward(0, /*defer=*/detach);
  }
  for (int i = 0; i <= rank; ++i) order.WeightGradient();
}

std::string Notation(const Work& work, const char* letter) {
  return absl::StrCat(work.stage, letter, work.microbatch);
}

}  // namespace

std::vector<Order> TrainingOrders(const v1::Parallelism& layout, int microbatches) {
  const Mesh mesh(layout);
  const int ranks = layout.pipeline();
  std::vector<Order> orders;
  for (int rank = 0; rank < ranks; ++rank) {
    OrderWriter order(mesh, rank);
    if (layout.schedule() == v1::SCHEDULE_INTERLEAVED) {
      Interleaved(order, rank, ranks, microbatches, layout.chunks());
    } else if (layout.schedule() == v1::SCHEDULE_ZERO_BUBBLE) {
      ZeroBubble(order, rank, ranks, microbatches);
    } else if (layout.schedule() == v1::SCHEDULE_DUALPIPEV) {
      DualPipeV(order, rank, ranks, microbatches, layout.dw_detach());
    } else {
      OneFOneB(order, rank, ranks, microbatches);
    }
    orders.push_back(std::move(order).Finish());
  }
  return orders;
}

std::vector<Order> EvaluationOrders(const v1::Parallelism& layout, int microbatches) {
  const Mesh mesh(layout);
  const int ranks = layout.pipeline();
  const int chunks = ChunksPerRank(layout);
  // Each microbatch moves on a stage every tick, and enters at a tick that keeps it clear of the
  // others: every second one in a V, whose two directions then alternate on each rank, and
  // otherwise in rounds of `ranks`.
  const auto tick = [&](const Task& task) {
    const auto [stage, microbatch] = task.forward;
    if (layout.schedule() == v1::SCHEDULE_DUALPIPEV) return 2 * microbatch + stage;
    return microbatch / ranks * ranks * chunks + microbatch % ranks + stage;
  };
  std::vector<Order> orders(ranks);
  for (int stage = 0; stage < mesh.stages(); ++stage) {
    for (int i = 0; i < microbatches; ++i) {
      orders[mesh.OwnerOf(stage)].push_back({.kind = Task::Kind::kForward, .forward = {stage, i}});
    }
  }
  for (Order& order : orders) std::ranges::sort(order, {}, tick);
  return orders;
}

std::string Notation(const Task& task) {
  switch (task.kind) {
    case Task::Kind::kForward:
      return Notation(task.forward, "F");
    case Task::Kind::kBackward:
      return Notation(task.backward, "B");
    case Task::Kind::kInputGradient:
      return Notation(task.backward, "I");
    case Task::Kind::kWeightGradient:
      return Notation(task.backward, "W");
    case Task::Kind::kPair:
      return absl::StrCat(Notation(task.forward, "F"), "&", Notation(task.backward, "B"));
  }
  ABSL_UNREACHABLE();
}

std::string Notation(const Order& order) {
  return absl::StrJoin(order, " ",
                       [](std::string* text, const Task& task) { *text += Notation(task); });
}

}  // namespace baton::schedules
