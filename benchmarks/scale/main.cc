// Measures one real controller under a simulated cluster: first with an empty database, and then
// with a long history stored. Exits with 1 if it misses a target.

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/functional/function_ref.h"
#include "absl/log/initialize.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/machine.h"
#include "base/status_macros.h"
#include "base/token.h"
#include "baton/v1/client.grpc.pb.h"
#include "benchmarks/scale/controller_process.h"
#include "benchmarks/scale/simulated_cluster.h"

ABSL_FLAG(std::string, baton, "baton", "The program's path");
ABSL_FLAG(int, workers, 1024, "Simulated workers");
ABSL_FLAG(int, slots, 8, "Of each worker");
ABSL_FLAG(int, job_ranks, 64, "Of each running job; together they take every slot");
ABSL_FLAG(int, stored_jobs, 10'000, "Finished jobs to store before the second measurement");
ABSL_FLAG(int, stored_steps, 1'000'000, "Steps of the longest of them; the others have ten");
ABSL_FLAG(int, seconds, 30, "Of each measurement");
ABSL_FLAG(std::string, tls_cert, "", "A self-signed certificate for 127.0.0.1, to use TLS");
ABSL_FLAG(std::string, tls_key, "", "Its key");

namespace baton::scale {
namespace {

constexpr absl::Duration kPatience = absl::Minutes(20);
constexpr absl::Duration kStatusPeriod = absl::Milliseconds(20);
constexpr double kTargetMebibytes = 1024;
constexpr double kTargetMilliseconds = 100;

using Stub = v1::JobService::Stub;

class Benchmark {
 public:
  Benchmark(std::string folder, const ControllerProcess& controller, const agent::Dialer& admin,
            const agent::Dialer& workers)
      : folder_(std::move(folder)),
        controller_(controller),
        stub_(v1::JobService::NewStub(admin.Dial())),
        cluster_(workers, absl::GetFlag(FLAGS_workers), absl::GetFlag(FLAGS_slots)) {}

  // Returns whether every target was met.
  absl::StatusOr<bool> Run() {
    RETURN_IF_ERROR(
        Await([&] { return cluster_.CountWelcomed() == absl::GetFlag(FLAGS_workers); }));
    std::cout << "| Finished jobs | Stored steps | Launch | CPU, of one core | Peak memory | "
                 "`status` p50 | p99 | max |\n|---|---|---|---|---|---|---|---|\n";
    ASSIGN_OR_RETURN(const bool met_empty, Measure("first"));
    RETURN_IF_ERROR(StoreHistory());
    ASSIGN_OR_RETURN(const bool met_full, Measure("second"));
    return met_empty && met_full;
  }

 private:
  template <typename Request, typename Response>
  absl::StatusOr<v1::Job> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                            Response*),
                               const Request& request) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + kPatience));
    Response response;
    const grpc::Status status = (*stub_.*method)(&context, request, &response);
    if (!status.ok()) return absl::UnknownError(status.error_message());
    return std::move(*response.mutable_job());
  }

  absl::Status Submit(const std::string& name, int ranks, int steps) {
    v1::SubmitJobRequest request;
    v1::JobSpec& spec = *request.mutable_spec();
    spec.set_name(name);
    spec.mutable_model()->set_num_layers(24);
    spec.mutable_model()->set_hidden_size(1024);
    spec.mutable_model()->set_num_attention_heads(16);
    spec.mutable_data()->add_sources()->set_path(folder_ + "/text.txt");
    spec.mutable_training()->set_steps(steps);
    spec.mutable_training()->set_micro_batch_size(1);
    spec.mutable_training()->set_global_batch_size(16 * ranks);
    spec.mutable_parallelism()->set_data(ranks);
    spec.mutable_checkpoint()->set_directory(absl::StrCat(folder_, "/", name));
    return Call(&Stub::SubmitJob, request).status();
  }

  absl::StatusOr<v1::Job> Get(const std::string& name) {
    v1::GetJobRequest request;
    request.set_job(name);
    return Call(&Stub::GetJob, request);
  }

  absl::Status Await(absl::FunctionRef<absl::StatusOr<bool>()> condition) {
    for (const absl::Time deadline = absl::Now() + kPatience; absl::Now() < deadline;) {
      RETURN_IF_ERROR(cluster_.Health());
      ASSIGN_OR_RETURN(const bool reached, condition());
      if (reached) return absl::OkStatus();
      absl::SleepFor(kStatusPeriod);
    }
    return absl::DeadlineExceededError("the controller made no progress");
  }

  // Any failure or restart on the way is an error.
  absl::Status AwaitJob(const std::string& name, v1::JobState state, int64_t step) {
    return Await([&]() -> absl::StatusOr<bool> {
      ASSIGN_OR_RETURN(const v1::Job job, Get(name));
      if (job.has_error() || job.has_last_failure() || job.attempt() > 1) {
        return absl::InternalError(absl::StrCat(name, " failed: ", job.last_failure().message()));
      }
      return job.state() == state && job.step() >= step;
    });
  }

  // Through the API, like everything else.
  absl::Status StoreHistory() {
    const auto steps_of = [](int job) { return job == 0 ? absl::GetFlag(FLAGS_stored_steps) : 10; };
    const int count = absl::GetFlag(FLAGS_stored_jobs);
    for (int job = 0; job < count; ++job) {
      RETURN_IF_ERROR(Submit(absl::StrCat("stored-", job), 1, steps_of(job)));
    }
    for (int job = 0; job < count; ++job) {
      finished_.push_back(absl::StrCat("stored-", job));
      RETURN_IF_ERROR(AwaitJob(finished_.back(), v1::JOB_STATE_SUCCEEDED, steps_of(job)));
      stored_steps_ += steps_of(job);
    }
    return absl::OkStatus();
  }

  // Sorted. Each counts from when its call was due, so a stall is charged to every call it delays.
  absl::StatusOr<std::vector<double>> StatusMilliseconds(const std::vector<std::string>& running) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    std::vector<double> times;
    const absl::Time end = absl::Now() + absl::Seconds(absl::GetFlag(FLAGS_seconds));
    for (absl::Time due = absl::Now(); due < end; due += kStatusPeriod) {
      const bool live = finished_.empty() || times.size() % 2 == 0;
      const std::vector<std::string>& names = live ? running : finished_;
      absl::SleepFor(due - absl::Now());
      // Every tenth asks for the longest job.
      RETURN_IF_ERROR(Get(names[times.size() % 10 == 1 ? 0 : random() % names.size()]).status());
      times.push_back(absl::ToDoubleMilliseconds(absl::Now() - due));
    }
    std::ranges::sort(times);
    return times;
  }

  absl::StatusOr<bool> Measure(std::string_view prefix) {
    const int ranks = absl::GetFlag(FLAGS_job_ranks);
    const absl::Time submitted = absl::Now();
    std::vector<std::string> running;
    while (std::ssize(running) <
           absl::GetFlag(FLAGS_workers) * absl::GetFlag(FLAGS_slots) / ranks) {
      running.push_back(absl::StrCat(prefix, "-", running.size()));
      RETURN_IF_ERROR(Submit(running.back(), ranks, SimulatedCluster::kEndless));
    }
    for (const std::string& job : running) RETURN_IF_ERROR(AwaitJob(job, v1::JOB_STATE_RUNNING, 1));

    const absl::Time began = absl::Now();
    const double cpu_before = controller_.CpuSeconds();
    ASSIGN_OR_RETURN(const std::vector<double> times, StatusMilliseconds(running));
    const double cores =
        (controller_.CpuSeconds() - cpu_before) / absl::ToDoubleSeconds(absl::Now() - began);
    // A controller that fell behind its workers would look cheap.
    for (const std::string& job : running) {
      ASSIGN_OR_RETURN(const v1::Job status, Get(job));
      if (status.step() < absl::GetFlag(FLAGS_seconds) - 1 || status.attempt() != 1) {
        return absl::InternalError(absl::StrCat(job, " fell behind, at step ", status.step()));
      }
    }
    const double mebibytes = controller_.PeakResidentBytes() / 1048576.0;
    const double p99 = times[times.size() * 99 / 100];
    std::cout << absl::StreamFormat(
                     "| %d | %d | %.1f s | %.0f%% | %.0f MiB | %.1f ms | %.1f ms | %.1f ms |\n",
                     finished_.size(), stored_steps_, absl::ToDoubleSeconds(began - submitted),
                     100 * cores, mebibytes, times[times.size() / 2], p99, times.back())
              << std::flush;
    RETURN_IF_ERROR(Cancel(running));
    return mebibytes <= kTargetMebibytes && p99 < kTargetMilliseconds;
  }

  absl::Status Cancel(const std::vector<std::string>& jobs) {
    v1::CancelJobRequest request;
    request.set_force(true);
    for (const std::string& job : jobs) {
      request.set_job(job);
      RETURN_IF_ERROR(Call(&Stub::CancelJob, request).status());
    }
    for (const std::string& job : jobs) RETURN_IF_ERROR(AwaitJob(job, v1::JOB_STATE_CANCELLED, 0));
    return absl::OkStatus();
  }

  const std::string folder_;
  const ControllerProcess& controller_;
  const std::unique_ptr<Stub> stub_;
  SimulatedCluster cluster_;
  std::vector<std::string> finished_;
  int64_t stored_steps_ = 0;
};

absl::Status CheckFlags() {
  const int slots = absl::GetFlag(FLAGS_workers) * absl::GetFlag(FLAGS_slots);
  const int ranks = absl::GetFlag(FLAGS_job_ranks);
  if (std::min({absl::GetFlag(FLAGS_workers), slots, ranks, absl::GetFlag(FLAGS_seconds),
                absl::GetFlag(FLAGS_stored_jobs), absl::GetFlag(FLAGS_stored_steps)}) < 1 ||
      slots % ranks != 0) {
    return absl::InvalidArgumentError("counts must be positive, and --job_ranks divide the slots");
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Run() {
  RETURN_IF_ERROR(CheckFlags());
  std::string folder = std::filesystem::temp_directory_path() / "baton-scale-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return absl::ErrnoToStatus(errno, folder);
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder); };
  std::ofstream(folder + "/text.txt") << "text";

  std::vector<std::string> options = {"--keep-jobs=0", "--keep-steps=0"};
  agent::Credentials credentials;
  credentials.ca_file = absl::GetFlag(FLAGS_tls_cert);
  if (!credentials.ca_file.empty()) {
    options.insert(options.end(),
                   {"--tls-cert", credentials.ca_file, "--tls-key", absl::GetFlag(FLAGS_tls_key)});
  }
  for (const char* role : {"admin", "worker"}) {
    ASSIGN_OR_RETURN(const std::string token, RandomToken());
    std::ofstream(absl::StrCat(folder, "/", role)) << token;
    options.push_back(absl::StrCat("--", role, "-token-file=", folder, "/", role));
  }
  ASSIGN_OR_RETURN(const auto controller,
                   ControllerProcess::Start(absl::GetFlag(FLAGS_baton), folder, options));

  // Only now, since the controller has to raise its own.
  RaiseFileLimit();
  credentials.token_file = folder + "/admin";
  ASSIGN_OR_RETURN(const auto admin, agent::Dialer::Create(controller->address(), credentials));
  credentials.token_file = folder + "/worker";
  ASSIGN_OR_RETURN(const auto workers, agent::Dialer::Create(controller->address(), credentials));
  return Benchmark(folder, *controller, admin, workers).Run();
}

}  // namespace
}  // namespace baton::scale

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("measures one controller under a simulated cluster");
  absl::ParseCommandLine(argc, argv);
  absl::InitializeLog();
  const absl::StatusOr<bool> met = baton::scale::Run();
  if (!met.ok()) std::cerr << met.status().message() << "\n";
  if (met.ok() && !*met) std::cerr << "A target was missed: 1 GiB, and 100 ms at p99\n";
  // As in `baton`, gRPC's threads must not meet exit handlers.
  std::cout.flush();
  std::_Exit(met.value_or(false) ? 0 : 1);
}
