#include "cli/plan/command.h"

#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/byte_size.h"
#include "cli/checked_job.h"
#include "cli/plan/report.h"
#include "planner/describe.h"
#include "planner/search.h"
#include "spec/gpu_options.h"
#include "spec/job_file.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

absl::StatusOr<planner::Machine> MachineOf(const PlanOptions& options, v1::Device jobs_device) {
  ASSIGN_OR_RETURN(const int64_t memory, ParseByteSize("--device-memory", options.device_memory));
  const bool cpu = options.device.empty() ? jobs_device == v1::DEVICE_CPU : options.device == "cpu";
  planner::Machine machine =
      planner::DefaultMachine(cpu ? v1::DEVICE_CPU : v1::DEVICE_CUDA, options.devices, memory);
  machine.devices_per_node = options.devices_per_node.value_or(machine.devices_per_node);

  absl::Status status;
  const auto set = [&](std::string_view flag, std::optional<double> given, double least,
                       double unit, double& setting) {
    constexpr double kMost = 1e9;
    if (!given) return;
    setting = *given * unit;
    if (*given >= least && *given <= kMost) return;
    status.Update(absl::InvalidArgumentError(
        absl::StrCat(flag, " is ", *given, "; it must be from ", least, " to ", kMost)));
  };
  constexpr double kSlowest = 1e-6;
  set("--tflops", options.tflops, kSlowest, 1e12, machine.flops);
  set("--memory-bandwidth", options.memory_bandwidth, kSlowest, 1e9, machine.memory_bandwidth);
  set("--node-bandwidth", options.node_bandwidth, kSlowest, 1e9, machine.node_bandwidth);
  set("--network-bandwidth", options.network_bandwidth, kSlowest, 1e9, machine.network_bandwidth);
  set("--latency", options.latency, 0, 1e-6, machine.latency);
  set("--routing-skew", options.routing_skew, 1, 1, machine.routing_skew);
  RETURN_IF_ERROR(status);
  return machine;
}

absl::StatusOr<PlanReport> MakeReport(const PlanOptions& options, const v1::JobSpec& job) {
  std::vector choices = {v1::RECOMPUTE_NONE, v1::RECOMPUTE_EXPERTS, v1::RECOMPUTE_LAYERS};
  if (job.model().moe().num_experts() == 0) std::erase(choices, v1::RECOMPUTE_EXPERTS);
  PlanReport report;
  ASSIGN_OR_RETURN(report.machine, MachineOf(options, job.device()));
  if (report.machine.device == v1::DEVICE_CPU) {
    spec::Problems problems(options.job_file);
    spec::RefuseGpuOptions(job, problems);
    RETURN_IF_ERROR(problems.ToStatus());
  }
  ASSIGN_OR_RETURN(report.plan, planner::Search(job, report.machine, choices, options.top));
  if (!job.parallelism().automatic()) {
    ASSIGN_OR_RETURN(report.own, planner::EstimateJob(job, report.machine));
  }
  return report;
}

}  // namespace

Exit Plan(const PlanOptions& options) {
  spec::Problems problems(options.job_file);
  v1::JobSpec given = spec::ReadJobFile(problems);
  spec::Problems apart_from_layout = problems;
  v1::JobSpec job = spec::Resolve(given, problems);
  PrintProblems(problems);
  if (problems.error_count() > 0) {
    // A layout that does not work is the best reason to ask for one.
    given.clear_parallelism();
    given.mutable_parallelism()->set_automatic(true);
    job = spec::Resolve(given, apart_from_layout);
    if (apart_from_layout.error_count() > 0) return Exit::kInvalidInput;
    PrintMessage("Planning without the job's own layout");
  }

  const absl::StatusOr<PlanReport> report = MakeReport(options, job);
  if (!report.ok()) return Fail(report.status());
  PrintResult(options.json ? PlanToJson(*report).text() : PlanToText(*report));
  if (const auto& own = report->own;
      own && !report->plan.fitting.empty() && own->memory.total() <= report->machine.memory &&
      own->step.seconds.total() < report->plan.fitting[0].step.seconds.total()) {
    PrintMessage("The job's own layout is estimated to be faster than all of these");
  }
  const std::optional<planner::Estimate>& closest = report->plan.closest;
  if (!closest) return Exit::kSuccess;
  return Fail(absl::ResourceExhaustedError(planner::DescribeMiss(*closest, report->machine)));
}

}  // namespace baton::cli
