#include "cli/clients/arguments.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "CLI/CLI.hpp"
#include "cli/clients/commands.h"
#include "cli/daemon_arguments.h"
#include "cli/top/command.h"
#include "cli/validators.h"
#include "utf8_validity.h"

namespace baton::cli {
namespace {

// The values of a command's arguments. Each command declares those that it has.
struct Arguments {
  ClientOptions client;
  std::string job;
  Slots slots;
  Waiting waiting;
  Paging paging;
  SubmitOptions submit;
  ResumeOptions resume;
  RollbackOptions rollback;
  LogFilter logs;
  ProfileOptions profile;
  TopOptions top;
  std::string tensorboard;
  std::string reason;
  bool force = false;
};

using Run = std::function<absl::StatusOr<Exit>(Session&, const Arguments&)>;

CLI::Validator AtLeast(int64_t least) { return Between(least, int64_t{1'000'000'000'000'000}); }

// Protocol Buffers carry only UTF-8, and to the controller an empty text is one that was left out.
std::string CheckText(const std::string& text) {
  if (text.empty()) return "is empty";
  return utf8_range::IsStructurallyValid(text) ? "" : "is not valid UTF-8";
}

// A command that connects to a controller, while its arguments are being declared.
class Command {
 public:
  Command(CommandTable& table, const CommandTable::Help& help, Run run, CLI::App* group = nullptr) {
    CommandTable::Action action = [values = values_, run = std::move(run)](bool json) {
      values->client.json = json;
      return WithSession(values->client, [&](Session& session) { return run(session, *values); });
    };
    app_ = group == nullptr ? &table.Add(help, action) : &table.AddTo(*group, help, action);
    AddConnectionOptions(*app_, values_->client.controller, values_->client.credentials);
  }

  CLI::App& app() const { return *app_; }
  Arguments& values() const { return *values_; }

  Command& TakeJob() {
    Text("NAME", values_->job, "The job's name or id")->type_name("")->required();
    return *this;
  }

  Command& TakeSlots() {
    Text("WORKER", values_->slots.worker, "The worker's name")->type_name("")->required();
    Number("--slot", values_->slots.slot, 0, "Only this slot");
    return *this;
  }

  Command& TakeReason() {
    Text("--reason", values_->reason, "Shown by `baton workers`");
    return *this;
  }

  Command& TakeTimeout() {
    app_->add_option("--timeout", values_->waiting.timeout_seconds, "Stop waiting after this long")
        ->type_name("SECONDS")
        ->check(Between(0.0, 1e9));
    return *this;
  }

  Command& TakeWaiting() {
    TakeTimeout();
    app_->add_flag("--no-wait", values_->waiting.no_wait, "Only ask, and return at once")
        ->excludes("--timeout");
    return *this;
  }

  Command& TakeLimit() {
    Number("--limit", values_->paging.limit, 1, "Show at most this many; by default, all");
    return *this;
  }

  Command& TakeFollow() {
    app_->add_flag("-f,--follow", values_->paging.follow, "Go on until the job ends");
    return TakeLimit();
  }

  CLI::Option* Text(const char* name, std::string& value, const char* description) const {
    return app_->add_option(name, value, description)->check(CheckText);
  }

  template <typename Value>
  CLI::Option* Number(const char* name, Value& value, int least, const char* description) const {
    return app_->add_option(name, value, description)->type_name("N")->check(AtLeast(least));
  }

 private:
  const std::shared_ptr<Arguments> values_ = std::make_shared<Arguments>();
  CLI::App* app_;
};

void AddSubmit(CommandTable& table) {
  const auto values = std::make_shared<Arguments>();
  CLI::App& app = table.Add({"submit", "Check a job and queue it on a controller",
                             "  baton submit job.yaml --controller head:7433\n"
                             "  baton submit job.yaml --request-id nightly-$(date +%F)"},
                            [values](bool json) {
                              values->client.json = json;
                              return Submit(values->client, values->submit);
                            });
  AddConnectionOptions(app, values->client.controller, values->client.credentials);
  app.add_option("JOB", values->submit.job_file, "A job file in YAML or JSON")
      ->required()
      ->type_name("");
  app.add_option("--request-id", values->submit.request_id,
                 "Submissions with the same id create one job")
      ->type_name("ID")
      ->check(CheckText);
  app.add_flag("--skip-file-checks", values->submit.skip_file_checks,
               "Do not open data, weights or checkpoints, which only the cluster can see");
}

void AddResume(CommandTable& table) {
  Command resume(table,
                 {"resume", "Go on with a paused or ended job, or change a running one",
                  "  baton resume my-job\n"
                  "  baton resume my-job --steps 20000 --learning-rate 1e-4\n"
                  "  baton resume my-job --layout data=4,expert=4\n"
                  "  baton resume my-job --blend web.jsonl=3,code.jsonl=1"},
                 [](Session& s, const Arguments& a) { return Resume(s, a.job, a.resume); });
  ResumeOptions& options = resume.TakeJob().values().resume;
  resume.Number("--steps", options.changes.steps, 1, "Steps in all, including those done");
  resume.app()
      .add_option("--learning-rate", options.changes.learning_rate, "The schedule's peak")
      ->type_name("RATE");
  resume.Text("--layout", options.changes.layout, "Keys of `parallelism`, or auto")
      ->type_name("KEY=VALUE,...");
  resume
      .Text("--blend", options.changes.blend, "The sources, or only weights for the present ones")
      ->type_name("PATH=WEIGHT,...");
  resume.Text("--file", options.job_file, "Take all settings from this job file")->type_name("JOB");
  resume.app().add_flag("--skip-file-checks", options.skip_file_checks,
                        "Do not open the data, which only the cluster can see");
}

void AddTop(CommandTable& table) {
  Command top(table,
              {"top", "Watch the jobs, with one's loss, step times and expert load",
               "  baton top\n"
               "  baton top my-job --once"},
              [](Session& s, const Arguments& a) { return Top(s.client, a.job, a.top, s.json); });
  TopOptions& options = top.values().top;
  top.Text("NAME", top.values().job, "The job to start with; by default, the first")->type_name("");
  top.app()
      .add_option("--interval", options.interval_seconds, "Between updates")
      ->type_name("SECONDS")
      ->check(Between(0.1, 3600.0))
      ->capture_default_str();
  top.app().add_flag("--once", options.once, "Print one view and end, as without a terminal");
}

void AddProfile(CommandTable& table) {
  Command profile(
      table,
      {"profile", "Trace the next steps of a running job, for Perfetto",
       "  baton profile my-job\n"
       "  baton profile my-job --steps 1 --ranks 0,8 --out slow.json"},
      [](Session& s, const Arguments& a) { return Profile(s, a.job, a.profile, a.waiting); });
  ProfileOptions& options = profile.TakeJob().TakeTimeout().values().profile;
  profile.Number("--steps", options.steps, 1, "How many, up to 100")->capture_default_str();
  profile.Number("--ranks", options.ranks, 0, "Only these; by default, all")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("N,...");
  profile.Text("--out", options.out, "By default, NAME-profile.json")->type_name("FILE");
}

}  // namespace

void AddQueueCommands(CommandTable& table) {
  AddSubmit(table);
  Command(table, {"list", "List jobs, newest first", "  baton list --limit 10"},
          [](Session& s, const Arguments& a) { return List(s, a.paging.limit); })
      .TakeLimit();
  Command(table, {"status", "Show a job's state", "  baton status my-job --json | jq .step"},
          [](Session& s, const Arguments& a) { return Status(s, a.job); })
      .TakeJob();
  Command(table,
          {"wait", "Wait for a job to end; exit 0 only if it succeeded",
           "  baton wait my-job --timeout 3600"},
          [](Session& s, const Arguments& a) { return Wait(s, a.job, a.waiting); })
      .TakeJob()
      .TakeTimeout();
  Command cancel(
      table, {"cancel", "Save a job and stop it", "  baton cancel my-job"},
      [](Session& s, const Arguments& a) { return Cancel(s, a.job, a.force, a.waiting); });
  cancel.TakeJob().TakeWaiting();
  cancel.app().add_flag("--force", cancel.values().force, "Kill the ranks without saving");
  Command(
      table,
      {"delete", "Forget an ended or paused job; its checkpoints stay", "  baton delete my-job"},
      [](Session& s, const Arguments& a) { return Delete(s, a.job); })
      .TakeJob();
}

void AddHistoryCommands(CommandTable& table) {
  AddTop(table);
  Command metrics(table,
                  {"metrics", "Show a job's metrics, a line a step",
                   "  baton metrics my-job --follow\n"
                   "  baton metrics my-job --from-step 5001 --limit 1000 --json\n"
                   "  baton metrics my-job --follow --tensorboard runs/my-job"},
                  [](Session& s, const Arguments& a) {
                    return a.tensorboard.empty()
                               ? Metrics(s, a.job, a.paging)
                               : WriteTensorBoard(s, a.job, a.paging, a.tensorboard);
                  });
  metrics
      .Text("--tensorboard", metrics.values().tensorboard,
            "Write TensorBoard's event files there instead")
      ->type_name("DIR");
  Paging& steps = metrics.TakeJob().TakeFollow().values().paging;
  metrics.app()
      .add_option_function<int64_t>(
          "--from-step", [&steps](int64_t step) { steps.after = std::max<int64_t>(0, step - 1); },
          "Start at this step")
      ->type_name("N")
      ->check(AtLeast(0));

  Command events(table, {"events", "Show what happened to a job", "  baton events my-job --follow"},
                 [](Session& s, const Arguments& a) { return Events(s, a.job, a.paging); });
  events.TakeJob().TakeFollow();
  events.Number("--after", events.values().paging.after, 0, "Start after the event of this number");

  Command logs(table,
               {"logs", "Show what a job's ranks printed",
                "  baton logs my-job --tail 20 --follow\n"
                "  baton logs my-job --attempt 2 --rank 5"},
               [](Session& s, const Arguments& a) { return Logs(s, a.job, a.logs, a.paging); });
  LogFilter& filter = logs.TakeJob().TakeFollow().values().logs;
  logs.Number("--rank", filter.rank, 0, "Only this rank's lines");
  logs.Number("--attempt", filter.attempt, 1, "Only this attempt's lines");
  logs.Number("--after", logs.values().paging.after, 0, "Start after the line of this number");
  logs.Number("--tail", filter.tail, 1, "Start this many lines before the end")
      ->excludes("--after");
  AddProfile(table);
}

void AddSteeringCommands(CommandTable& table) {
  Command(table, {"pause", "Save a job and free its slots", "  baton pause my-job"},
          [](Session& s, const Arguments& a) { return Pause(s, a.job, a.waiting); })
      .TakeJob()
      .TakeWaiting();
  AddResume(table);
  Command rollback(table,
                   {"rollback", "Go back to a checkpoint, and perhaps skip some batches",
                    "  baton rollback my-job --step 4000\n"
                    "  baton rollback my-job --skip 4120-4135"},
                   [](Session& s, const Arguments& a) { return Rollback(s, a.job, a.rollback); });
  RollbackOptions& options = rollback.TakeJob().values().rollback;
  rollback.Number("--step", options.step, 0,
                  "The checkpoint's; by default the newest before any skipped steps");
  rollback.app()
      .add_option("--skip", options.skip, "Never train on the batches of these steps")
      ->type_name("FIRST-LAST");
}

void AddWorkerCommands(CommandTable& table) {
  Command workers(table,
                  {"workers", "List the workers, or show one with its slots",
                   "  baton workers\n"
                   "  baton workers node3"},
                  [](Session& s, const Arguments& a) { return Workers(s, a.slots.worker); });
  workers.Text("WORKER", workers.values().slots.worker, "A worker's name")->type_name("");
  Command(table,
          {"cordon", "Keep new ranks off a worker or a slot",
           "  baton cordon node3 --slot 5 --reason 'ECC errors'"},
          [](Session& s, const Arguments& a) { return Cordon(s, a.slots, a.reason); })
      .TakeSlots()
      .TakeReason();
  Command(table, {"uncordon", "Lift a cordon or a quarantine", "  baton uncordon node3"},
          [](Session& s, const Arguments& a) { return Uncordon(s, a.slots); })
      .TakeSlots();
  Command(table,
          {"drain", "Cordon a worker, and move its jobs through a checkpoint",
           "  baton drain node3 --reason 'new driver' && ssh node3 reboot"},
          [](Session& s, const Arguments& a) { return Drain(s, a.slots, a.reason, a.waiting); })
      .TakeSlots()
      .TakeReason()
      .TakeWaiting();
}

void AddCheckpointSave(CommandTable& table, CLI::App& checkpoint) {
  Command(
      table, {"save", "Have a running job save its next step", "  baton checkpoint save my-job"},
      [](Session& s, const Arguments& a) { return SaveCheckpoint(s, a.job, a.waiting); },
      &checkpoint)
      .TakeJob()
      .TakeWaiting();
}

}  // namespace baton::cli
