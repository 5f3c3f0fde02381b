#include "absl/log/globals.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/health_server.h"
#include "cli/json.h"
#include "cli/signals.h"
#include "preflight/shared_memory.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

Json AddressOf(const std::unique_ptr<HealthServer>& health) {
  return health == nullptr ? Json() : Json(health->address());
}

}  // namespace

Exit ServeController(const ControllerOptions& options, bool json) {
  if (options.state_dir.empty()) {
    return Fail(absl::InvalidArgumentError("give --state-dir a folder for the job database"));
  }
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  CatchSignals();
  // Each worker and client takes a descriptor.
  RaiseFileLimit();
  const auto server = controller::Server::Start(options);
  if (!server.ok()) return Fail(server.status());
  const auto health = HealthServer::Start(options.health_listen, [&]() -> HealthServer::Health {
    const absl::Duration stall = (*server)->Stall();
    return {.live = stall < absl::Minutes(2), .ready = stall < absl::Seconds(30)};
  });
  if (!health.ok()) return Fail(health.status());

  const std::string& address = (*server)->address();
  const std::string& metrics = (*server)->metrics_address();
  if (json) {
    PrintResult(Json::Object({{"address", address},
                              {"metrics_address", Json::TextOrNull(metrics)},
                              {"health_address", AddressOf(*health)},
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

Exit ServeWorker(const WorkerOptions& options, bool json) {
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  CatchSignals();
  const auto started = agent::Agent::Start(options);
  if (!started.ok()) return Fail(started.status());

  agent::Agent& worker = **started;
  absl::Notification stop;
  // It is live even without a controller, since its ranks train on.
  const auto health = HealthServer::Start(options.health_listen, [&]() -> HealthServer::Health {
    return {.ready =
                !stop.HasBeenNotified() && worker.WaitUntilRegistered(absl::ZeroDuration()).ok()};
  });
  if (!health.ok()) return Fail(health.status());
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
                                   {"threads", plan.threads},
                                   {"health_address", AddressOf(*health)}})
                         .text()
                   : absl::StrCat("Worker ", worker.name(), " offers ",
                                  Plural(plan.slots, absl::StrCat(device, " slot")), " of ",
                                  Plural(plan.threads, "thread"), " to ", options.controller));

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
