#include "planner/search.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "planner/estimator.h"
#include "planner/layouts.h"
#include "schedules/mesh.h"
#include "spec/parameters.h"
#include "spec/resolve.h"

namespace baton::planner {
namespace {

// A weight, its gradient and AdamW's state, in either dtype.
constexpr double kLeastBytesPerParameter = 16;

struct Candidate {
  const v1::Parallelism* layout;
  v1::Recompute recompute;
  double least_seconds = 0;

  void ApplyTo(v1::JobSpec& job) const {
    *job.mutable_parallelism() = *layout;
    job.mutable_training()->set_recompute(recompute);
  }
};

// Those that promise the most come first.
std::vector<Candidate> Candidates(v1::JobSpec job, const Machine& machine,
                                  std::span<const v1::Parallelism> layouts,
                                  std::span<const v1::Recompute> recompute) {
  std::vector<Candidate> candidates;
  for (const v1::Parallelism& layout : layouts) {
    for (const v1::Recompute choice : recompute) {
      Candidate& candidate = candidates.emplace_back(Candidate{&layout, choice});
      candidate.ApplyTo(job);
      candidate.least_seconds = LeastSeconds(job, machine);
    }
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::least_seconds);
  return candidates;
}

// Adds the layouts on exactly the machine's devices. Simulating costs the most, so it stops at the
// first candidate that cannot make the list. The closest miss is left without its step.
absl::Status SearchAllDevices(v1::JobSpec job, const Machine& machine,
                              std::span<const v1::Recompute> recompute, int count, Plan& plan) {
  const auto seconds = [](const Estimate& estimate) { return estimate.step.seconds.total(); };
  const std::vector<v1::Parallelism> layouts = Layouts(job, machine.devices);
  Estimator estimator(machine);
  for (const Candidate& candidate : Candidates(job, machine, layouts, recompute)) {
    const bool full = std::ssize(plan.fitting) == count;
    if (full && candidate.least_seconds >= seconds(plan.fitting.back())) break;
    candidate.ApplyTo(job);
    const Memory memory = estimator.MemoryOf(job);
    const bool fits = memory.total() <= static_cast<double>(machine.memory);
    if (!fits && plan.closest && plan.closest->memory.total() <= memory.total()) continue;
    absl::StatusOr<v1::JobSpec> resolved = spec::Resolve(job);
    if (!resolved.ok()) continue;
    Estimate estimate = {*std::move(resolved), memory, {}};
    if (!fits) {
      plan.closest = std::move(estimate);
      continue;
    }
    ASSIGN_OR_RETURN(estimate.step, estimator.StepOf(job));
    const auto place = std::ranges::upper_bound(plan.fitting, seconds(estimate), {}, seconds);
    plan.fitting.insert(place, std::move(estimate));
    if (full) plan.fitting.pop_back();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Estimate> EstimateJob(const v1::JobSpec& job, Machine machine) {
  machine.devices = schedules::WorldSize(job.parallelism());
  Estimator estimator(machine);
  Estimate estimate = {spec::OnDevice(job, machine.device), {}, {}};
  estimate.memory = estimator.MemoryOf(estimate.job);
  ASSIGN_OR_RETURN(estimate.step, estimator.StepOf(estimate.job));
  return estimate;
}

absl::StatusOr<Plan> Search(const v1::JobSpec& job, Machine machine,
                            std::span<const v1::Recompute> recompute, int count) {
  const v1::JobSpec placed = spec::OnDevice(job, machine.device);
  const double state =
      kLeastBytesPerParameter * static_cast<double>(spec::CountParameters(job.model()).total);
  Plan plan;
  for (; machine.devices > 0 && plan.fitting.empty(); --machine.devices) {
    // Fewer devices cannot even share the state.
    if (plan.closest && state / machine.devices > static_cast<double>(machine.memory)) break;
    RETURN_IF_ERROR(SearchAllDevices(placed, machine, recompute, count, plan));
  }
  if (!plan.fitting.empty()) return Plan{std::move(plan.fitting), std::nullopt};
  if (!plan.closest)
    return absl::InvalidArgumentError("the job has no valid layout on the devices");
  ASSIGN_OR_RETURN(plan.closest, EstimateJob(plan.closest->job, machine));
  return plan;
}

}  // namespace baton::planner
