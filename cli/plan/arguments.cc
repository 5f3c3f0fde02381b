#include "CLI/CLI.hpp"
#include "cli/plan/command.h"
#include "cli/validators.h"

namespace baton::cli {

void AddPlanOptions(CLI::App& command, PlanOptions& options) {
  const CLI::Validator count = SmallCount();
  command.add_option("JOB", options.job_file, "The job file; its data files need not exist")
      ->required();
  command.add_option("--devices", options.devices, "How many devices there are")
      ->check(count)
      ->required();
  command.add_option("--device-memory", options.device_memory, "Of each, such as 80GiB or 80GB")
      ->type_name("SIZE")
      ->required();
  command.add_option("--device", options.device, "By default, the job's; cuda if that is auto")
      ->check(CLI::IsMember({"cpu", "cuda"}));
  command.add_option("--top", options.top, "How many layouts to list")
      ->check(count)
      ->capture_default_str();

  const auto add = [&](const char* name, auto& value, const char* description) {
    return command.add_option(name, value, description)->group("MACHINE (default: cuda / cpu)");
  };
  add("--devices-per-node", options.devices_per_node, "8 / all")->check(count);
  add("--tflops", options.tflops, "TFLOP/s that a device sustains: 400 / 0.1");
  add("--memory-bandwidth", options.memory_bandwidth, "GB/s of a device's memory: 2500 / 10");
  add("--node-bandwidth", options.node_bandwidth, "GB/s a device, inside a node: 300 / 2");
  add("--network-bandwidth", options.network_bandwidth, "GB/s a device, between nodes: 40 / 1");
  add("--latency", options.latency, "Microseconds a collective: 20 / 200");
  add("--routing-skew", options.routing_skew, "The busiest rank's tokens over the mean: 1.5");
}

}  // namespace baton::cli
