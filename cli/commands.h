#ifndef BATON_CLI_COMMANDS_H_
#define BATON_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "cli/output.h"
#include "controller/server.h"
#include "worker/agent/agent.h"

namespace baton::cli {

// One function a subcommand. Each prints its own results and errors.

struct RunOptions {
  std::string job_file;
  std::string metrics_file;
  std::string metrics_listen;
  // For `parallelism: auto`; 0 is the default.
  int devices = 0;
  int threads = 0;
  bool json = false;
};
Exit Run(const RunOptions& options);

struct VerifyOptions {
  std::string job_file;
  // As for run.
  int devices = 0;
  bool shrink = false;
  bool json = false;
};
Exit Verify(const VerifyOptions& options);

Exit Validate(const std::string& job_file, bool skip_file_checks, bool json);

// These return once a signal has stopped them.
Exit ServeController(const controller::Server::Options& options, bool json);
Exit ServeWorker(const agent::Agent::Options& options, bool json);

struct ClientOptions {
  std::string controller;
  agent::Credentials credentials;
  bool json = false;
};
Exit Submit(const ClientOptions& options, const std::string& job_file, bool skip_file_checks);
Exit List(const ClientOptions& options, int limit);
Exit Status(const ClientOptions& options, const std::string& job);
Exit Wait(const ClientOptions& options, const std::string& job,
          std::optional<double> timeout_seconds);
Exit Cancel(const ClientOptions& options, const std::string& job, bool force, bool no_wait);
Exit Metrics(const ClientOptions& options, const std::string& job, int64_t from_step, bool follow);

}  // namespace baton::cli

#endif  // BATON_CLI_COMMANDS_H_
