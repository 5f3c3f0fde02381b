#include "schedules/programs.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "base/status_macros.h"
#include "schedules/simulator.h"

namespace baton::schedules {
namespace {

// What one rank's task needs from another rank's.
struct Message {
  int sender;
  int receiver;
  Work consumer;
  bool gradient;
  double time;
};

// How many of a rank's tasks come before a message at `time`.
int TasksBefore(const RankTimeline& rank, double time) {
  return std::ranges::lower_bound(rank.tasks, time, {}, &Interval::start) - rank.tasks.begin();
}

// The first moment from `time` on at which the rank is not in the middle of a task.
double NextPause(const RankTimeline& rank, double time) {
  const int before = TasksBefore(rank, time);
  return before == 0 ? time : std::max(time, rank.tasks[before - 1].end);
}

double MeetingTime(const RankTimeline& sender, const RankTimeline& receiver, double made,
                   double needed) {
  for (double time = made; time <= needed;) {
    const double next = std::max(NextPause(sender, time), NextPause(receiver, time));
    if (next == time) return time;
    time = next;
  }
  // The ranks are out of step, so the send stays in flight behind the sender's next task.
  return made;
}

// In the order of their times.
std::vector<Message> PlanMessages(const Mesh& mesh, std::span<const Order> orders,
                                  const Timeline& timeline) {
  const auto for_each_pass = [&](const auto& visit) {
    for (int rank = 0; rank < std::ssize(orders); ++rank) {
      for (int i = 0; i < std::ssize(orders[rank]); ++i) {
        const Task& task = orders[rank][i];
        const Interval& when = timeline.ranks[rank].tasks[i];
        if (task.has_forward()) visit(rank, task.forward, /*gradient=*/false, when);
        if (task.has_input_gradient()) visit(rank, task.backward, /*gradient=*/true, when);
      }
    }
  };
  absl::flat_hash_map<std::tuple<int /*stage*/, int /*microbatch*/, bool>, double> ends;
  for_each_pass([&](int /*rank*/, Work work, bool gradient, Interval when) {
    ends[{work.stage, work.microbatch, gradient}] = when.end;
  });
  std::vector<Message> messages;
  for_each_pass([&](int rank, Work work, bool gradient, Interval when) {
    const int source = gradient ? work.stage + 1 : work.stage - 1;
    if (source < 0 || source == mesh.stages() || mesh.OwnerOf(source) == rank) return;
    const int sender = mesh.OwnerOf(source);
    messages.push_back({sender, rank, work, gradient,
                        MeetingTime(timeline.ranks[sender], timeline.ranks[rank],
                                    ends.at({source, work.microbatch, gradient}), when.start)});
  });
  std::ranges::stable_sort(messages, {}, &Message::time);
  return messages;
}

void Write(const Work& work, v1::Work& written) {
  written.set_stage(work.stage);
  written.set_microbatch(work.microbatch);
}

void Write(const Message& message, int peer, v1::Message& written) {
  written.set_peer(peer);
  written.set_gradient(message.gradient);
  Write(message.consumer, *written.mutable_consumer());
}

// Returns the instruction's backward work, if it has any.
v1::Work* Write(const Task& task, v1::Instruction& instruction) {
  v1::Work* backward = nullptr;
  switch (task.kind) {
    case Task::Kind::kForward:
      Write(task.forward, *instruction.mutable_forward());
      return nullptr;
    case Task::Kind::kBackward:
      backward = instruction.mutable_backward();
      break;
    case Task::Kind::kInputGradient:
      backward = instruction.mutable_input_gradient();
      break;
    case Task::Kind::kWeightGradient:
      backward = instruction.mutable_weight_gradient();
      break;
    case Task::Kind::kPair:
      Write(task.forward, *instruction.mutable_pair()->mutable_forward());
      backward = instruction.mutable_pair()->mutable_backward();
      break;
  }
  Write(task.backward, *backward);
  return backward;
}

// transfers[i] goes before task i, and the last of them after all tasks.
v1::Program WriteProgram(const Order& order, std::span<v1::Transfer> transfers) {
  v1::Program program;
  std::map<int /*stage*/, v1::Work*> last_weight_gradients;
  for (size_t i = 0; i <= order.size(); ++i) {
    if (transfers[i].sends_size() + transfers[i].receives_size() > 0) {
      program.add_instructions()->mutable_transfer()->Swap(&transfers[i]);
    }
    if (i == order.size()) break;
    v1::Work* backward = Write(order[i], *program.add_instructions());
    if (order[i].has_weight_gradient()) last_weight_gradients[order[i].backward.stage] = backward;
  }
  for (const auto& [stage, work] : last_weight_gradients) work->set_reduce(true);
  if (!last_weight_gradients.empty()) program.add_instructions()->mutable_reduce_gradients();
  return program;
}

}  // namespace

absl::StatusOr<std::vector<v1::Program>> BuildPrograms(const Mesh& mesh,
                                                       std::span<const Order> orders) {
  // The default costs are small whole numbers, so times compare exactly.
  ASSIGN_OR_RETURN(const Timeline timeline,
                   Simulate(orders, {.stages = std::vector<StageCosts>(mesh.stages())}));

  // All that a rank posts between two tasks is one group, so crossing messages cannot block.
  std::vector<std::vector<v1::Transfer>> transfers;
  for (const Order& order : orders) transfers.emplace_back(order.size() + 1);
  for (const Message& message : PlanMessages(mesh, orders, timeline)) {
    const auto group_of = [&](int rank) -> v1::Transfer& {
      return transfers[rank][TasksBefore(timeline.ranks[rank], message.time)];
    };
    Write(message, message.receiver, *group_of(message.sender).add_sends());
    Write(message, message.sender, *group_of(message.receiver).add_receives());
  }

  std::vector<v1::Program> programs;
  programs.reserve(orders.size());
  for (size_t rank = 0; rank < orders.size(); ++rank) {
    programs.push_back(WriteProgram(orders[rank], transfers[rank]));
  }
  return programs;
}

}  // namespace baton::schedules
