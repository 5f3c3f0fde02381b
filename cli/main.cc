#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "cli/checkpoint/arguments.h"
#include "cli/clients/arguments.h"
#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/daemon_arguments.h"
#include "cli/data/arguments.h"
#include "cli/doctor/command.h"
#include "cli/export/command.h"
#include "cli/model/arguments.h"
#include "cli/plan/command.h"
#include "cli/schedule/command.h"
#include "cli/validators.h"

namespace baton::cli {
namespace {

// Adds a command whose options have a member `json`. `declare` declares the others.
template <typename Options>
void Add(CommandTable& table, const CommandTable::Help& help, void (*declare)(CLI::App&, Options&),
         Exit (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  declare(table.Add(help,
                    [options, run](bool json) {
                      options->json = json;
                      return run(*options);
                    }),
          *options);
}

void AddJobFile(CLI::App& command, std::string& job_file) {
  command.add_option("JOB", job_file, "A job file in YAML or JSON")->required()->type_name("");
}

void AddLocalClusterOptions(CLI::App& command, int& devices) {
  command
      .add_option("--devices", devices,
                  "The most ranks for `parallelism: auto`; by default one a GPU, or one on the CPU")
      ->check(SmallCount());
  command.add_flag_callback(
      "--verbose", [] { absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo); },
      "Show the controller's and the worker's logs");
}

void AddRunOptions(CLI::App& command, RunOptions& options) {
  AddJobFile(command, options.job_file);
  command.add_option("--metrics-file", options.metrics_file, "Write one line of JSON a step")
      ->type_name("FILE");
  command.add_option("--tensorboard", options.tensorboard, "Write TensorBoard's event files there")
      ->type_name("DIR");
  command.add_option("--metrics-listen", options.metrics_listen, "Serve Prometheus metrics")
      ->type_name("ADDRESS");
  command
      .add_option("--threads", options.threads, "Threads a rank; by default, a share of the cores")
      ->check(SmallCount());
  AddLocalClusterOptions(command, options.devices);
}

void AddValidateOptions(CLI::App& command, ValidateOptions& options) {
  AddJobFile(command, options.job_file);
  command.add_flag("--skip-file-checks", options.skip_file_checks,
                   "Do not open data, weights or checkpoints, which only the cluster can see");
}

void AddVerifyOptions(CLI::App& command, VerifyOptions& options) {
  AddJobFile(command, options.job_file);
  command.add_flag("--shrink", options.shrink, "Keep the layout, but use a small model and batch");
  AddLocalClusterOptions(command, options.devices);
}

void AddLocalCommands(CommandTable& table) {
  Add(table,
      {"run", "Train on this machine, resuming from any checkpoint",
       "  baton run job.yaml\n"
       "  baton run job.yaml --metrics-file metrics.jsonl"},
      AddRunOptions, Run);
  Add(table,
      {"validate", "List every problem in a job, without a cluster",
       "  baton validate job.yaml\n"
       "  baton validate job.yaml --json | jq .job"},
      AddValidateOptions, Validate);
  Add(table,
      {"verify", "Compare a layout's gradients with those of one process",
       "  baton verify job.yaml\n"
       "  baton verify large.yaml --shrink"},
      AddVerifyOptions, Verify);
  Add(table, {"doctor", kDoctorDescription, kDoctorExamples}, AddDoctorOptions, Doctor);
  Add(table, {"plan", kPlanDescription, kPlanExamples}, AddPlanOptions, Plan);
  Add(table, {"schedule", kScheduleDescription, kScheduleExamples}, AddScheduleOptions, Schedule);
  Add(table, {"export", kExportDescription, kExportExamples}, AddExportOptions, Export);
}

void AddCommands(CommandTable& table) {
  table.StartSection("ON THIS MACHINE");
  AddLocalCommands(table);
  AddModelCommands(table);
  AddDataCommands(table);
  AddCompletion(table);

  table.StartSection("JOBS ON A CLUSTER");
  AddQueueCommands(table);
  AddHistoryCommands(table);

  table.StartSection("STEERING A JOB");
  AddSteeringCommands(table);
  AddCheckpointSave(table, AddCheckpointCommands(table));

  table.StartSection("RUNNING A CLUSTER");
  table.AddWithOptions({"controller", kControllerDescription, kControllerExamples},
                       AddControllerOptions, ServeController);
  table.AddWithOptions({"worker", kWorkerDescription, kWorkerExamples}, AddWorkerOptions,
                       ServeWorker);
  AddWorkerCommands(table);
}

}  // namespace
}  // namespace baton::cli

int main(int argc, char** argv) {
  using baton::cli::Exit;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kError);
  baton::cli::CommandTable table;
  baton::cli::AddCommands(table);
  Exit exit = table.Execute(argc, argv);
  if (exit == Exit::kSuccess && (fflush(stdout) != 0 || ferror(stdout) != 0)) {
    exit = baton::cli::Fail(absl::DataLossError("cannot write to standard output"));
  }
  // gRPC's threads outlive its channels, and would crash in what exit handlers free, OpenSSL's
  // above all.
  fflush(nullptr);
  std::_Exit(static_cast<int>(exit));
}
