#ifndef BATON_CLI_PLAN_COMMAND_H_
#define BATON_CLI_PLAN_COMMAND_H_

#include <optional>
#include <string>

#include "cli/output.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace baton::cli {

// What is not set comes from planner::DefaultMachine.
struct PlanOptions {
  std::string job_file;
  int devices = 0;
  // With a unit, such as 80GiB.
  std::string device_memory;
  // cpu or cuda. By default the job's, and cuda if the job leaves it open.
  std::string device;
  std::optional<int> devices_per_node;
  std::optional<double> tflops;
  // In GB/s.
  std::optional<double> memory_bandwidth;
  std::optional<double> node_bandwidth;
  std::optional<double> network_bandwidth;
  // In microseconds.
  std::optional<double> latency;
  std::optional<double> routing_skew;
  int top = 10;
  bool json = false;
};

inline constexpr char kPlanDescription[] = "List the layouts that fit, best first";
inline constexpr char kPlanExamples[] =
    "  baton plan job.yaml --devices 8 --device-memory 80GiB\n"
    "  baton plan job.yaml --devices 4 --device-memory 2GB --device cpu --json";

// Declares every argument but --json. `options` must outlive `command`.
void AddPlanOptions(CLI::App& command, PlanOptions& options);

// `baton plan`. It prints its own results and errors.
Exit Plan(const PlanOptions& options);

}  // namespace baton::cli

#endif  // BATON_CLI_PLAN_COMMAND_H_
