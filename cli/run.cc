#include <filesystem>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/checked_job.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/job_report.h"
#include "cli/local_machine.h"
#include "cli/metrics_file.h"
#include "cli/progress.h"
#include "cli/signals.h"
#include "data/source_files.h"
#include "metrics/step_json.h"
#include "schedules/mesh.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

// A controller and a worker in this process. They are declared in the order in which they start.
struct LocalCluster {
  std::unique_ptr<controller::Server> server;
  std::unique_ptr<agent::Agent> agent;
  std::unique_ptr<Client> client;
};

struct Ending {
  v1::Job job;
  absl::Status metrics_file;
};

// Fixes the job's device, or reports why this machine cannot run it.
void FitToMachine(CheckedJob& job, const v1::DeviceReport& devices) {
  const absl::StatusOr<DeviceChoice> choice =
      ChooseDevice(job.spec.device(), schedules::WorldSize(job.spec.parallelism()), devices);
  if (!choice.ok()) return job.problems.Error("device", std::string(choice.status().message()));
  if (!choice->remark.empty()) PrintMessage(choice->remark);
  job.spec = spec::OnDevice(job.spec, choice->device);
  if (choice->device != v1::DEVICE_CPU) return;
  if (const absl::Status fits = CheckFitsInMemory(job.spec, MachineMemoryBytes()); !fits.ok()) {
    job.problems.Error("model", std::string(fits.message()));
  }
}

absl::StatusOr<std::unique_ptr<MetricsFile>> OpenMetricsFile(const RunOptions& options,
                                                             const v1::JobSpec& job) {
  if (options.metrics_file.empty()) return nullptr;
  std::vector<std::string> inputs = {options.job_file};
  for (const v1::DataSource& source : job.data().sources()) {
    ASSIGN_OR_RETURN(const data::SourceFiles files, data::FindSourceFiles(source.path()));
    for (const std::string& path : files.paths) {
      inputs.insert(inputs.end(), {path, path + ".bin", path + ".idx"});
    }
  }
  for (const std::string& input : inputs) {
    if (std::error_code error; std::filesystem::equivalent(input, options.metrics_file, error)) {
      return absl::InvalidArgumentError(
          absl::StrCat("--metrics-file would overwrite the job's input ", input));
    }
  }
  return MetricsFile::Open(options.metrics_file);
}

absl::StatusOr<LocalCluster> StartCluster(const RunOptions& options, const v1::JobSpec& job,
                                          const v1::DeviceReport& devices) {
  LocalCluster cluster;
  controller::Server::Options server;
  server.metrics_listen = options.metrics_listen;
  ASSIGN_OR_RETURN(cluster.server, controller::Server::Start(server));
  if (!options.metrics_listen.empty()) {
    PrintMessage(absl::StrCat("Metrics: http://", cluster.server->metrics_address(), "/metrics"));
  }

  agent::Agent::Options worker;
  worker.controller = cluster.server->address();
  worker.slots = schedules::WorldSize(job.parallelism());
  worker.device = job.device();
  worker.threads = options.threads;
  worker.name = "this machine";
  worker.devices = devices;
  ASSIGN_OR_RETURN(cluster.agent, agent::Agent::Start(worker));
  RETURN_IF_ERROR(cluster.agent->WaitUntilRegistered(absl::Seconds(60)));
  ASSIGN_OR_RETURN(cluster.client, Client::Connect(cluster.server->address()));
  return cluster;
}

// A file that cannot be written is no reason to stop training.
absl::Status CopyMetrics(Client& client, const std::string& id, MetricsFile& file,
                         Progress& progress) {
  v1::StreamMetricsRequest request;
  request.set_job(id);
  request.set_follow(true);
  absl::Status written;
  RETURN_IF_ERROR(client.StreamMetrics(request, [&](const v1::StreamMetricsResponse& response) {
    if (!written.ok()) return;
    std::string lines;
    for (const v1::StepMetrics& step : response.steps()) {
      absl::StrAppend(&lines, metrics::StepToJson(step), "\n");
    }
    written = file.Write(lines);
    if (!written.ok()) progress.Say(absl::StrCat("Warning: ", written.message()));
  }));
  return written;
}

absl::StatusOr<Ending> Train(const RunOptions& options, const v1::JobSpec& spec,
                             const v1::DeviceReport& devices) {
  ASSIGN_OR_RETURN(const std::unique_ptr<MetricsFile> metrics_file, OpenMetricsFile(options, spec));
  CatchSignals();
  ASSIGN_OR_RETURN(const LocalCluster cluster, StartCluster(options, spec, devices));
  Client& client = *cluster.client;
  ASSIGN_OR_RETURN(const v1::Job submitted, client.Submit(spec));
  const std::string& id = submitted.id();

  Progress progress;
  const SignalWatcher signals([&](Request request) {
    progress.Say(request == Request::kStop
                     ? "Saving and stopping; press Ctrl-C again to stop without saving"
                     : "Killing the ranks");
    if (!client.Cancel(id, /*force=*/request == Request::kKill).ok()) cluster.agent->Kill();
  });

  Ending ending;
  std::jthread copier;
  if (metrics_file != nullptr) {
    copier = std::jthread(
        [&] { ending.metrics_file = CopyMetrics(client, id, *metrics_file, progress); });
  }
  absl::StatusOr<v1::Job> ended =
      client.Watch(id, absl::InfiniteFuture(), [&](const v1::Job& job) { progress.Update(job); });
  // The metrics stream closes only when the job has ended.
  if (!ended.ok()) client.Cancel(id, /*force=*/false).IgnoreError();
  if (copier.joinable()) copier.join();
  ASSIGN_OR_RETURN(ending.job, std::move(ended));
  return ending;
}

Exit ReportEnding(const RunOptions& options, const v1::Job& job) {
  if (job.has_error()) PrintMessage(absl::StrCat("baton: ", DescribeError(job.error())));
  PrintResult(options.json ? JobToJson(job).text() : Outcome(job));
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return Exit::kSuccess;
  if (job.has_last_checkpoint() && !job.error().invalid_input()) {
    PrintMessage(absl::StrCat("To resume after step ", job.last_checkpoint().step(),
                              ", run the same command again"));
  }
  if (job.state() == v1::JOB_STATE_CANCELLED && IsSaved(job)) return Exit::kSuccess;
  return job.error().invalid_input() ? Exit::kInvalidInput : Exit::kFailed;
}

}  // namespace

Exit Run(const RunOptions& options) {
  CheckedJob job = CheckJobFile(options.job_file, /*skip_file_checks=*/false);
  absl::StatusOr<v1::DeviceReport> devices = v1::DeviceReport();
  if (job.valid()) {
    if (job.spec.device() != v1::DEVICE_CPU) devices = agent::ProbeDevices();
    if (!devices.ok()) return Fail(devices.status());
    FitToMachine(job, *devices);
    if (!job.valid()) PrintMessage(job.problems.ToStatus().message());
  }
  if (!job.valid()) {
    if (options.json) PrintResult(CheckToJson(job).text());
    return Exit::kInvalidInput;
  }

  PrintMessage(Summary(job));
  const absl::StatusOr<Ending> ending = Train(options, job.spec, *devices);
  if (!ending.ok()) return Fail(ending.status());
  const Exit exit = ReportEnding(options, ending->job);
  return exit == Exit::kSuccess && !ending->metrics_file.ok() ? Fail(ending->metrics_file) : exit;
}

}  // namespace baton::cli
