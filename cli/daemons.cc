#include <sys/resource.h>

#include "absl/log/globals.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/signals.h"
#include "preflight/shared_memory.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

// Each worker and client takes a descriptor, and the usual soft limit is 1,024.
void AllowManyConnections() {
  rlimit files = {};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace

Exit ServeController(const controller::Server::Options& options, bool json) {
  if (options.state_dir.empty()) {
    return Fail(absl::InvalidArgumentError("give --state-dir a folder for the job database"));
  }
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  CatchSignals();
  AllowManyConnections();
  const auto server = controller::Server::Start(options);
  if (!server.ok()) return Fail(server.status());

  const std::string& address = (*server)->address();
  const std::string& metrics = (*server)->metrics_address();
  if (json) {
    PrintResult(Json::Object({{"address", address},
                              {"metrics_address", metrics.empty() ? Json() : Json(metrics)},
                              {"state_dir", options.state_dir}})
                    .text());
  } else {
    PrintResult(absl::StrCat(
        "Controller listening on ", address, "\nState in ", options.state_dir,
        metrics.empty() ? "" : absl::StrCat("\nMetrics at http://", metrics, "/metrics")));
  }

  absl::Notification stop;
  const SignalWatcher signals([&](Request request) {
    if (request == Request::kStop) stop.Notify();
  });
  stop.WaitForNotification();
  return Exit::kSuccess;
}

Exit ServeWorker(const agent::Agent::Options& options, bool json) {
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  CatchSignals();
  const auto started = agent::Agent::Start(options);
  if (!started.ok()) return Fail(started.status());

  agent::Agent& worker = **started;
  const agent::SlotPlan& plan = worker.plan();
  const std::string device = spec::EnumName(plan.device);
  if (const auto warning = preflight::SharedMemoryWarning();
      warning && plan.device == v1::DEVICE_CUDA) {
    PrintMessage(absl::StrCat("Warning: ", *warning));
  }
  PrintResult(json ? Json::Object({{"name", worker.name()},
                                   {"controller", options.controller},
                                   {"build", worker.build()},
                                   {"device", device},
                                   {"slots", plan.slots},
                                   {"threads", plan.threads}})
                         .text()
                   : absl::StrCat("Worker ", worker.name(), " offers ",
                                  Plural(plan.slots, absl::StrCat(device, " slot")), " of ",
                                  Plural(plan.threads, "thread"), " to ", options.controller));

  absl::Notification stop;
  const SignalWatcher signals([&](Request request) {
    if (request == Request::kKill) return worker.Kill();
    PrintMessage("Stopping once any ranks have saved; press Ctrl-C again to kill them");
    stop.Notify();
  });
  stop.WaitForNotification();
  worker.Stop();
  return Exit::kSuccess;
}

}  // namespace baton::cli
