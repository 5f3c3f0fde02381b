#include "cli/local_cluster.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/token.h"
#include "cli/output.h"
#include "schedules/mesh.h"

namespace baton::cli {

absl::StatusOr<LocalCluster> LocalCluster::Start(const Options& options, const v1::JobSpec& job,
                                                 const v1::DeviceReport& devices) {
  LocalCluster cluster;
  controller::Server::Options server;
  server.metrics_listen = options.metrics_listen;
  server.policy.private_cluster = true;
  server.access.public_metrics = true;
  // Other users of this machine can reach a loopback port too.
  ASSIGN_OR_RETURN(server.access.admin.token, RandomToken());
  ASSIGN_OR_RETURN(server.access.worker.token, RandomToken());
  ASSIGN_OR_RETURN(cluster.server, controller::Server::Start(server));
  if (!options.metrics_listen.empty()) {
    PrintMessage(absl::StrCat("Metrics: http://", cluster.server->metrics_address(), "/metrics"));
  }

  agent::Agent::Options worker;
  worker.controller = cluster.server->address();
  worker.credentials.token = server.access.worker.token;
  worker.slots = schedules::WorldSize(job.parallelism());
  worker.device = job.device();
  worker.threads = options.threads;
  worker.name = "this machine";
  worker.devices = devices;
  ASSIGN_OR_RETURN(cluster.agent, agent::Agent::Start(worker));
  RETURN_IF_ERROR(cluster.agent->WaitUntilRegistered(absl::Seconds(60)));
  agent::Credentials admin;
  admin.token = server.access.admin.token;
  ASSIGN_OR_RETURN(cluster.client, Client::Connect(cluster.server->address(), admin));
  return cluster;
}

void LocalCluster::Stop(const std::string& job, bool force) const {
  if (!client->Cancel(job, force).ok()) agent->Kill();
}

absl::StatusOr<v1::DeviceReport> DevicesFor(const v1::JobSpec& job) {
  if (job.device() == v1::DEVICE_CPU) return v1::DeviceReport();
  return agent::ProbeDevices();
}

}  // namespace baton::cli
