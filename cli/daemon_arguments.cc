#include "cli/daemon_arguments.h"

#include <cstdlib>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/token.h"
#include "cli/validators.h"

namespace baton::cli {
namespace {

constexpr char kDefaultController[] = "127.0.0.1:7433";
constexpr char kAccessGroup[] = "ACCESS";

std::string DefaultStateDirectory() {
  if (const char* state = std::getenv("XDG_STATE_HOME"); state != nullptr && state[0] == '/') {
    return absl::StrCat(state, "/baton");
  }
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : absl::StrCat(home, "/.local/state/baton");
}

void AddSeconds(CLI::App& command, const char* name, absl::Duration& value,
                const char* description) {
  command
      .add_option_function<double>(
          name, [&value](double given) { value = absl::Seconds(given); }, description)
      ->type_name("SECONDS")
      ->check(Between(0.0, 1e9))
      ->default_str(absl::StrCat(absl::ToInt64Seconds(value)));
}

// An empty name, as from a variable that is not set, must not turn a protection off.
CLI::Option* AddAccessFile(CLI::App& command, const char* name, std::string& file,
                           const char* description) {
  return command.add_option(name, file, description)
      ->type_name("FILE")
      ->check([](const std::string& given) { return given.empty() ? "needs a file" : ""; })
      ->group(kAccessGroup);
}

void AddHealthListen(CLI::App& command, std::string& address) {
  command.add_option("--health-listen", address, "Answer gRPC health probes, without TLS")
      ->type_name("ADDRESS");
}

void AddAccessOptions(CLI::App& command, controller::AccessOptions& access) {
  AddAccessFile(command, "--tls-cert", access.tls_cert, "The certificate and its chain, in PEM");
  AddAccessFile(command, "--tls-key", access.tls_key, "Its private key, in PEM");
  AddAccessFile(command, "--admin-token-file", access.admin.file, "For every client command");
  AddAccessFile(command, "--reader-token-file", access.reader.file, "For those that only read");
  AddAccessFile(command, "--worker-token-file", access.worker.file, "For workers");
  command
      .add_option("--allow-path", access.allowed_paths,
                  "Refuse jobs with a path outside these folders")
      ->type_name("DIR")
      ->group(kAccessGroup);
  command.add_flag("--insecure", access.insecure, "Listen beyond loopback without TLS or tokens")
      ->group(kAccessGroup);
  command
      .add_flag("--public-metrics", access.public_metrics,
                "Serve Prometheus metrics beyond loopback, to anyone")
      ->group(kAccessGroup);
}

void AddPolicyOptions(CLI::App& command, controller::Policy& policy) {
  const auto add_count = [&](const char* name, auto& value, const char* description) {
    command.add_option(name, value, description)
        ->type_name("N")
        ->check(Between(0, 2'000'000'000))
        ->capture_default_str();
  };
  AddSeconds(command, "--restart-backoff", policy.restart_backoff,
             "The wait before a job's second restart in a row; it then doubles");
  add_count("--quarantine-after", policy.quarantine_after,
            "Failures of a slot within an hour that quarantine it; 0 is never");
  AddSeconds(command, "--quarantine-time", policy.quarantine_time, "How long a quarantine lasts");
  AddSeconds(command, "--grow-delay", policy.grow_delay,
             "How long a shrunk job must have room before it grows");
  add_count("--keep-steps", policy.keep_steps, "Steps of metrics kept for a job; 0 keeps all");
  add_count("--keep-log-lines", policy.keep_log_lines, "Log lines kept for a job; 0 keeps all");
  add_count("--keep-events", policy.keep_events, "Events kept for a job; 0 keeps all");
  add_count("--keep-jobs", policy.keep_jobs, "Ended jobs kept; 0 keeps all");
}

}  // namespace

void AddControllerOptions(CLI::App& command, ControllerOptions& options) {
  options.listen = kDefaultController;
  options.state_dir = DefaultStateDirectory();
  command.add_option("--listen", options.listen, "host:port; port 0 picks a free one")
      ->type_name("ADDRESS")
      ->capture_default_str();
  command.add_option("--metrics-listen", options.metrics_listen, "Serve Prometheus metrics")
      ->type_name("ADDRESS");
  AddHealthListen(command, options.health_listen);
  command.add_option("--state-dir", options.state_dir, "Holds the job database")
      ->type_name("DIR")
      ->capture_default_str();
  AddSeconds(command, "--worker-grace", options.worker_grace,
             "How long a worker may be away or silent before its jobs go on without it");
  AddPolicyOptions(command, options.policy);
  AddAccessOptions(command, options.access);
}

void AddWorkerOptions(CLI::App& command, WorkerOptions& options) {
  AddConnectionOptions(command, options.controller, options.credentials);
  command
      .add_option("--slots", options.slots,
                  "Ranks to offer; by default one a GPU, or one on the CPU")
      ->check(SmallCount());
  command
      .add_option_function<std::string>(
          "--device",
          [&options](const std::string& device) {
            v1::Device_Parse("DEVICE_" + absl::AsciiStrToUpper(device), &options.device);
          },
          "auto takes GPUs if there are any")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}, CLI::ignore_case))
      ->default_str("auto");
  command
      .add_option("--threads", options.threads,
                  "Threads a rank; by default OMP_NUM_THREADS, or a share of the cores")
      ->check(SmallCount());
  command
      .add_option("--advertise-address", options.advertise_address,
                  "The host at which other ranks reach this machine")
      ->type_name("HOST");
  AddHealthListen(command, options.health_listen);
  command.add_option("--name", options.name, "By default, the host name and the process id");
  command.add_option("--node", options.node,
                     "The machine that failures name; by default, the host name");
  command.add_option("--engine", options.engine_path, "By default, baton-engine beside baton")
      ->type_name("PATH");
  AddSeconds(command, "--stop-timeout", options.stop_timeout,
             "How long ranks may take to save when the worker stops");
}

void AddConnectionOptions(CLI::App& command, std::string& address,
                          agent::Credentials& credentials) {
  address = kDefaultController;
  command.add_option("--controller", address, "The controller's host:port")
      ->envname("BATON_CONTROLLER")
      ->type_name("ADDRESS")
      ->capture_default_str();
  AddAccessFile(command, "--tls-ca", credentials.ca_file, "Use TLS, and trust these authorities")
      ->envname("BATON_TLS_CA");
  command
      .add_option("--tls-server-name", credentials.server_name,
                  "The name in the certificate, if not the host dialled")
      ->envname("BATON_TLS_SERVER_NAME")
      ->type_name("NAME")
      ->group(kAccessGroup);
  // No option takes the token itself, since every user can read a command line.
  if (const char* token = std::getenv(kTokenVariable)) credentials.token = token;
  AddAccessFile(command, "--token-file", credentials.token_file,
                "Holds the token; by default it is BATON_TOKEN")
      ->envname(kTokenFileVariable);
  command.add_flag("--insecure", credentials.insecure, "Send the token without TLS")
      ->group(kAccessGroup);
}

}  // namespace baton::cli
