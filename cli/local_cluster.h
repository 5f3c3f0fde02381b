#ifndef BATON_CLI_LOCAL_CLUSTER_H_
#define BATON_CLI_LOCAL_CLUSTER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "baton/v1/engine.pb.h"
#include "baton/v1/job.pb.h"
#include "cli/client.h"
#include "controller/server.h"
#include "worker/agent/agent.h"

namespace baton::cli {

// A controller and a worker in this process. They are declared in the order in which they start.
struct LocalCluster {
  struct Options {
    // Empty serves no metrics.
    std::string metrics_listen;
    // Of each rank; 0 shares out the cores.
    int threads = 0;
  };

  // With a slot for each rank of `job`, whose device is fixed.
  static absl::StatusOr<LocalCluster> Start(const Options& options, const v1::JobSpec& job,
                                            const v1::DeviceReport& devices);

  // Asks a job's ranks to save and stop, or with `force` kills them.
  void Stop(const std::string& job, bool force) const;

  std::unique_ptr<controller::Server> server;
  std::unique_ptr<agent::Agent> agent;
  std::unique_ptr<Client> client;
};

// This machine's GPUs, unless the job asks for the CPU.
absl::StatusOr<v1::DeviceReport> DevicesFor(const v1::JobSpec& job);

}  // namespace baton::cli

#endif  // BATON_CLI_LOCAL_CLUSTER_H_
