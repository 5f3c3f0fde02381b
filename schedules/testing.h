#ifndef BATON_SCHEDULES_TESTING_H_
#define BATON_SCHEDULES_TESTING_H_

#include <vector>

#include "absl/strings/str_cat.h"
#include "base/testing.h"
#include "baton/v1/job.pb.h"
#include "schedules/mesh.h"
#include "schedules/orders.h"
#include "schedules/simulator.h"

namespace baton::schedules {

struct Axes {
  int data = 1;
  int tensor = 1;
  int expert = 1;
};

inline v1::Parallelism Layout(v1::Schedule schedule, int ranks, Axes axes = {}) {
  v1::Parallelism layout;
  layout.set_schedule(schedule);
  layout.set_pipeline(ranks);
  layout.set_data(axes.data);
  layout.set_tensor(axes.tensor);
  layout.set_expert(axes.expert);
  return layout;
}

inline v1::Parallelism Interleaved(int ranks, int chunks, Axes axes = {}) {
  v1::Parallelism layout = Layout(v1::SCHEDULE_INTERLEAVED, ranks, axes);
  layout.set_chunks(chunks);
  return layout;
}

inline v1::Parallelism DualPipeV(int ranks, bool detach, Axes axes = {}) {
  v1::Parallelism layout = Layout(v1::SCHEDULE_DUALPIPEV, ranks, axes);
  layout.set_dw_detach(detach);
  return layout;
}

inline std::vector<v1::Parallelism> EverySchedule(int ranks, Axes axes = {}, int chunks = 2) {
  std::vector layouts = {Layout(v1::SCHEDULE_1F1B, ranks, axes),
                         Layout(v1::SCHEDULE_ZERO_BUBBLE, ranks, axes),
                         Interleaved(ranks, chunks, axes)};
  if (ranks == 1) return layouts;
  for (const bool detach : {false, true}) layouts.push_back(DualPipeV(ranks, detach, axes));
  return layouts;
}

inline std::string Describe(const v1::Parallelism& layout, int microbatches) {
  return absl::StrCat(layout.ShortDebugString(), " with ", microbatches, " microbatches");
}

// With the same costs on every stage.
inline Timeline SimulateEvenly(const v1::Parallelism& layout, int microbatches,
                               StageCosts costs = {}, double transfer = 0) {
  return Simulate(TrainingOrders(layout, microbatches),
                  {std::vector(Mesh(layout).stages(), costs), transfer})
      .value();
}

}  // namespace baton::schedules

#endif  // BATON_SCHEDULES_TESTING_H_
