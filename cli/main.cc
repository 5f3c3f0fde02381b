#include <cstdio>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/str_cat.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/daemon_arguments.h"
#include "cli/plan/command.h"
#include "cli/schedule/command.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

CLI::Validator Between(double low, double high) { return CLI::Range(low, high).description(""); }
CLI::Validator Count() { return CLI::Range(1, 1 << 16).description(""); }

// Declares the commands, and holds the values of their arguments.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", absl::StrCat("baton ", kVersion));
    app_.get_formatter()->enable_footer_formatting(false);
    app_.require_subcommand(0, 1);
    app_.footer(
        "Examples:\n"
        "  baton run examples/quickstart.yaml\n"
        "  baton submit job.yaml && baton wait my-job\n\n"
        "Exit status: 0 success or a saved stop, 1 failure, 2 invalid input.");
    AddLocalCommands();
    AddLayoutCommands();
    AddDaemons();
    AddQueueCommands();
    AddJobCommands();
  }

  Exit Execute(int argc, char** argv) {
    if (argc > 1 && argv[1][0] != '-' && app_.get_subcommand_no_throw(argv[1]) == nullptr) {
      return RefuseCommand(argv[1]);
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? Exit::kSuccess : Exit::kInvalidInput;
    }
    if (!chosen_) {
      PrintMessage(app_.help());
      return Exit::kInvalidInput;
    }
    absl::SetStderrThreshold(verbose_ ? absl::LogSeverityAtLeast::kInfo
                                      : absl::LogSeverityAtLeast::kError);
    return chosen_();
  }

 private:
  CLI::App& Add(const char* name, const char* description, const char* examples,
                std::function<Exit()> command) {
    CLI::App& app = *app_.add_subcommand(name, description);
    app.footer(absl::StrCat("Examples:\n", examples));
    app.callback([this, command = std::move(command)] { chosen_ = command; });
    app.add_flag("--json", client_.json, "Print the result as JSON");
    return app;
  }

  void AddJobFile(CLI::App& app) {
    app.add_option("JOB", job_, "A job file in YAML or JSON")->required()->type_name("");
  }

  void AddSkipFileChecks(CLI::App& app) {
    app.add_flag("--skip-file-checks", skip_file_checks_,
                 "Do not open data, weights or checkpoints, which only the cluster can see");
  }

  CLI::App& AddController(CLI::App& app) {
    AddConnectionOptions(app, client_.controller, client_.credentials);
    return app;
  }

  CLI::App& AddJobName(CLI::App& app) {
    app.add_option("NAME", job_, "The job's name or id")->required()->type_name("");
    return AddController(app);
  }

  void AddLocalOptions(CLI::App& app, int& devices) {
    app.add_option(
           "--devices", devices,
           "The most ranks for `parallelism: auto`; by default one a GPU, or one on the CPU")
        ->check(Count());
    app.add_flag("--verbose", verbose_, "Show the controller's and the worker's logs");
  }

  void AddLocalCommands() {
    CLI::App& run = Add("run", "Train on this machine, resuming from any checkpoint",
                        "  baton run job.yaml\n"
                        "  baton run job.yaml --metrics-file metrics.jsonl",
                        [this] {
                          run_.job_file = job_;
                          run_.json = client_.json;
                          return Run(run_);
                        });
    AddJobFile(run);
    run.add_option("--metrics-file", run_.metrics_file, "Write one line of JSON a step")
        ->type_name("FILE");
    run.add_option("--metrics-listen", run_.metrics_listen, "Serve Prometheus metrics")
        ->type_name("ADDRESS");
    run.add_option("--threads", run_.threads, "Threads a rank; by default, a share of the cores")
        ->check(Count());
    AddLocalOptions(run, run_.devices);

    CLI::App& validate = Add("validate", "List every problem in a job, without a cluster",
                             "  baton validate job.yaml\n"
                             "  baton validate job.yaml --json | jq .job",
                             [this] { return Validate(job_, skip_file_checks_, client_.json); });
    AddJobFile(validate);
    AddSkipFileChecks(validate);
  }

  void AddLayoutCommands() {
    CLI::App& verify = Add("verify", "Compare a layout's gradients with those of one process",
                           "  baton verify job.yaml\n"
                           "  baton verify large.yaml --shrink",
                           [this] {
                             verify_.job_file = job_;
                             verify_.json = client_.json;
                             return Verify(verify_);
                           });
    AddJobFile(verify);
    verify.add_flag("--shrink", verify_.shrink, "Keep the layout, but use a small model and batch");
    AddLocalOptions(verify, verify_.devices);

    AddPlanOptions(Add("plan", kPlanDescription, kPlanExamples,
                       [this] {
                         plan_.json = client_.json;
                         return Plan(plan_);
                       }),
                   plan_);
    AddScheduleOptions(Add("schedule", kScheduleDescription, kScheduleExamples,
                           [this] {
                             schedule_.json = client_.json;
                             return Schedule(schedule_);
                           }),
                       schedule_);
  }

  void AddDaemons() {
    AddControllerOptions(Add("controller", kControllerDescription, kControllerExamples,
                             [this] { return ServeController(server_, client_.json); }),
                         server_);
    AddWorkerOptions(Add("worker", kWorkerDescription, kWorkerExamples,
                         [this] { return ServeWorker(worker_, client_.json); }),
                     worker_);
  }

  void AddQueueCommands() {
    CLI::App& submit = Add("submit", "Check a job and queue it on a controller",
                           "  baton submit job.yaml --controller head:7433",
                           [this] { return Submit(client_, job_, skip_file_checks_); });
    AddJobFile(submit);
    AddController(submit);
    AddSkipFileChecks(submit);

    AddController(Add("list", "List jobs, newest first", "  baton list --limit 10",
                      [this] { return List(client_, limit_); }))
        .add_option("--limit", limit_, "Show at most this many; by default, all")
        ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  }

  void AddJobCommands() {
    AddJobName(Add("status", "Show a job's state", "  baton status my-job --json | jq .step",
                   [this] { return Status(client_, job_); }));

    AddJobName(Add("wait", "Wait for a job to end; exit 0 only if it succeeded",
                   "  baton wait my-job --timeout 3600",
                   [this] { return Wait(client_, job_, timeout_); }))
        .add_option("--timeout", timeout_, "Give up after this long; the job goes on")
        ->type_name("SECONDS")
        ->check(Between(0, 1e9));

    CLI::App& cancel = AddJobName(Add("cancel", "Save a job and stop it", "  baton cancel my-job",
                                      [this] { return Cancel(client_, job_, force_, no_wait_); }));
    cancel.add_flag("--force", force_, "Kill the ranks without saving");
    cancel.add_flag("--no-wait", no_wait_, "Return before the job has ended");

    CLI::App& metrics =
        AddJobName(Add("metrics", "Show a job's metrics, a line a step",
                       "  baton metrics my-job --follow\n"
                       "  baton metrics my-job --json > metrics.jsonl",
                       [this] { return Metrics(client_, job_, from_step_, follow_); }));
    metrics.add_flag("-f,--follow", follow_, "Go on until the job ends");
    metrics.add_option("--from-step", from_step_, "Start at this step")->check(Between(0, 1e15));
  }

  Exit RefuseCommand(const std::string& word) {
    std::vector<std::string> names;
    for (const CLI::App* command : app_.get_subcommands({})) names.push_back(command->get_name());
    const std::string nearest = spec::NearestName(word, names);
    return Fail(absl::InvalidArgumentError(absl::StrCat(
        "unknown command `", word, "`; ",
        nearest.empty() ? "see `baton --help`" : absl::StrCat("did you mean `", nearest, "`?"))));
  }

  CLI::App app_{"Baton trains Mixture-of-Experts language models.", "baton"};
  std::function<Exit()> chosen_;

  ClientOptions client_;
  RunOptions run_;
  VerifyOptions verify_;
  PlanOptions plan_;
  ScheduleOptions schedule_;
  controller::Server::Options server_;
  agent::Agent::Options worker_;
  // A file, a name or an id.
  std::string job_;
  std::optional<double> timeout_;
  int64_t from_step_ = 0;
  int limit_ = 0;
  bool skip_file_checks_ = false;
  bool force_ = false;
  bool no_wait_ = false;
  bool follow_ = false;
  bool verbose_ = false;
};

}  // namespace
}  // namespace baton::cli

int main(int argc, char** argv) {
  using baton::cli::Exit;
  absl::InitializeLog();
  Exit exit = baton::cli::CommandLine().Execute(argc, argv);
  if (exit == Exit::kSuccess && (fflush(stdout) != 0 || ferror(stdout) != 0)) {
    exit = baton::cli::Fail(absl::DataLossError("cannot write to standard output"));
  }
  return static_cast<int>(exit);
}
