#include "planner/search.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <utility>

#include "base/status_macros.h"
#include "parameters/declaration.h"
#include "planner/estimator.h"
#include "planner/layouts.h"
#include "planner/shapes.h"
#include "schedules/mesh.h"
#include "spec/flops.h"
#include "spec/resolve.h"

namespace baton::planner {
namespace {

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
std::vector<Candidate> Candidates(v1::JobSpec job, const Estimator& estimator,
                                  std::span<const v1::Parallelism> layouts,
                                  std::span<const v1::Recompute> recompute) {
  std::vector<Candidate> candidates;
  for (const v1::Parallelism& layout : layouts) {
    for (const v1::Recompute choice : recompute) {
      Candidate& candidate = candidates.emplace_back(Candidate{&layout, choice});
      candidate.ApplyTo(job);
      candidate.least_seconds = estimator.LeastSecondsOf(job);
    }
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::least_seconds);
  return candidates;
}

// Searches one number of devices after another, from the most down.
class Searcher {
 public:
  Searcher(v1::JobSpec job, std::span<const v1::Recompute> recompute, int count)
      : job_(std::move(job)),
        flops_(spec::ForwardFlops(job_)),
        recompute_(recompute),
        count_(count) {
    for (const ParameterDeclaration& parameter : DeclareParameters(job_.model())) {
      const bool expert = parameter.expert_dimension != kNotSharded;
      (expert ? expert_parameters_ : other_parameters_) += parameter.elements();
    }
  }

  // The closest miss is left without its step.
  absl::StatusOr<Plan> Run(Machine machine) && {
    for (; machine.devices > 0 && plan_.fitting.empty(); --machine.devices) {
      RETURN_IF_ERROR(TryAll(machine));
    }
    return std::move(plan_);
  }

 private:
  static double Seconds(const Estimate& estimate) { return estimate.step.seconds.total(); }

  // Simulating costs the most, so it stops at the first candidate that cannot make the list.
  absl::Status TryAll(const Machine& machine) {
    const auto available = static_cast<double>(machine.memory);
    // Whether a layout that needs so much neither fits nor is the closest.
    const auto hopeless = [&](double bytes) {
      return bytes > available && plan_.closest && bytes >= plan_.closest->memory.total();
    };
    std::vector<v1::Parallelism> layouts = Layouts(job_, machine.devices);
    std::erase_if(layouts, [&](const v1::Parallelism& layout) {
      return MissedWithMoreReplicas(layout) || hopeless(LeastBytes(layout));
    });
    Estimator estimator(machine, flops_);
    std::vector<Estimate>& fitting = plan_.fitting;
    v1::JobSpec job = job_;
    for (const Candidate& candidate : Candidates(job_, estimator, layouts, recompute_)) {
      const bool full = std::ssize(fitting) == count_;
      if (full && candidate.least_seconds >= Seconds(fitting.back())) break;
      if (hopeless(LeastBytes(*candidate.layout))) continue;
      candidate.ApplyTo(job);
      const Memory memory = estimator.MemoryOf(job);
      if (hopeless(memory.total())) continue;
      absl::StatusOr<v1::JobSpec> resolved = spec::Resolve(job);
      if (!resolved.ok()) continue;
      Estimate estimate = {*std::move(resolved), memory, {}};
      if (memory.total() > available) {
        plan_.closest = std::move(estimate);
        continue;
      }
      ASSIGN_OR_RETURN(estimate.step, estimator.StepOf(job));
      const auto place = std::ranges::upper_bound(fitting, Seconds(estimate), {}, Seconds);
      fitting.insert(place, std::move(estimate));
      if (full) fitting.pop_back();
    }
    return absl::OkStatus();
  }

  // The model's state alone, if it were spread as evenly as the layout allows.
  double LeastBytes(const v1::Parallelism& layout) const {
    const double copy =
        (expert_parameters_ / layout.expert() + other_parameters_ / layout.tensor()) /
        layout.pipeline();
    const double share = (expert_parameters_ + other_parameters_) / schedules::WorldSize(layout);
    const double weight = ElementBytes(job_);
    // The bytes of a parameter that each ZeRO stage leaves whole, of 16 in either dtype.
    const double whole = std::array{16.0, weight + 4, weight, 0.0}[layout.zero_stage()];
    return whole * copy + (16 - whole) * share;
  }

  // Fewer replicas save no memory, unless a group vanishes with them. It also notes `layout`.
  bool MissedWithMoreReplicas(v1::Parallelism layout) {
    if (layout.data() == 1 || layout.data() * layout.tensor() == layout.expert()) return false;
    layout.clear_data();
    return !seen_.insert(layout.SerializeAsString()).second;
  }

  const v1::JobSpec job_;
  const std::vector<spec::Flops> flops_;
  const std::span<const v1::Recompute> recompute_;
  const int count_;
  double expert_parameters_ = 0;
  double other_parameters_ = 0;
  std::set<std::string> seen_;
  Plan plan_;
};

}  // namespace

absl::StatusOr<Estimate> EstimateJob(const v1::JobSpec& job, Machine machine) {
  machine.devices = schedules::WorldSize(job.parallelism());
  const std::vector<spec::Flops> flops = spec::ForwardFlops(job);
  Estimator estimator(machine, flops);
  Estimate estimate = {spec::OnDevice(job, machine.device), {}, {}};
  estimate.memory = estimator.MemoryOf(estimate.job);
  ASSIGN_OR_RETURN(estimate.step, estimator.StepOf(estimate.job));
  return estimate;
}

absl::StatusOr<Plan> Search(const v1::JobSpec& job, const Machine& machine,
                            std::span<const v1::Recompute> recompute, int count) {
  ASSIGN_OR_RETURN(Plan plan,
                   Searcher(spec::OnDevice(job, machine.device), recompute, count).Run(machine));
  if (!plan.fitting.empty()) return Plan{std::move(plan.fitting), std::nullopt};
  if (!plan.closest)
    return absl::InvalidArgumentError("the job has no valid layout on the devices");
  ASSIGN_OR_RETURN(plan.closest, EstimateJob(plan.closest->job, machine));
  return plan;
}

}  // namespace baton::planner
