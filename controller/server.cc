#include "controller/server.h"

#include <chrono>
#include <optional>
#include <utility>

#include "absl/base/call_once.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "base/address.h"
#include "base/status_macros.h"
#include "controller/access.h"
#include "controller/core.h"
#include "controller/job_service.h"
#include "controller/worker_service.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "metrics/exporter.h"
#include "proto/message_limits.h"

namespace baton::controller {
namespace {

// Sets `address.port` to the port in use.
absl::StatusOr<std::unique_ptr<grpc::Server>> Serve(Address& address, const Access& access,
                                                    grpc::Service& jobs, grpc::Service& workers) {
  static absl::once_flag once;
  absl::call_once(once, [] {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  });
  RETURN_IF_ERROR(CheckCanListen(address));
  const std::string wanted = address.ToString();
  grpc::ServerBuilder builder;
  builder.AddListeningPort(wanted, access.credentials(), &address.port);
  // By default, a second server on the port would silently take half of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Pings find a peer that is frozen or cut off, whose connection would otherwise stay open.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", 20'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.RegisterService(&jobs);
  builder.RegisterService(&workers);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr && access.has_tls()) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot serve TLS on ", wanted,
                     "; --tls-key must be the key of the first certificate in --tls-cert, and both "
                     "must be whole"));
  }
  if (server == nullptr) return absl::UnavailableError(absl::StrCat("cannot listen on ", wanted));
  for (const char* service : {"baton.v1.JobService", "baton.v1.WorkerService"}) {
    server->GetHealthCheckService()->SetServingStatus(service, true);
  }
  return server;
}

}  // namespace

// Each part uses only those above it, and so is destroyed before them.
struct Server::Parts {
  Access access;
  std::unique_ptr<Core> core;
  std::unique_ptr<metrics::Exporter> exporter;
  std::unique_ptr<grpc::Service> job_service;
  std::unique_ptr<grpc::Service> worker_service;
  std::unique_ptr<grpc::Server> rpc;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options) {
  ASSIGN_OR_RETURN(Address address, ParseAddress(options.listen));
  std::optional<Address> metrics_address;
  if (!options.metrics_listen.empty()) {
    ASSIGN_OR_RETURN(metrics_address, ParseAddress(options.metrics_listen));
  }

  auto server = absl::WrapUnique(new Server());
  Parts& parts = *server->parts_;
  ASSIGN_OR_RETURN(parts.access, Access::Create(options.access, address, metrics_address));
  ASSIGN_OR_RETURN(parts.core,
                   Core::Start(options.state_dir, options.policy, options.worker_grace));
  Core& core = *parts.core;

  if (metrics_address) {
    const auto take_snapshot = [&core] {
      metrics::Snapshot snapshot;
      core.loop().Call([&] { snapshot = core.supervisor().Snapshot(); });
      return snapshot;
    };
    ASSIGN_OR_RETURN(parts.exporter, metrics::Exporter::Start(*metrics_address, take_snapshot));
    server->metrics_address_ = parts.exporter->address().ToString();
  }
  parts.job_service = NewJobService(core, parts.access);
  parts.worker_service = NewWorkerService(core.loop(), core.supervisor(), parts.access);
  ASSIGN_OR_RETURN(parts.rpc,
                   Serve(address, parts.access, *parts.job_service, *parts.worker_service));
  server->address_ = address.ToString();
  return server;
}

Server::Server() : parts_(std::make_unique<Parts>()) {}

absl::Duration Server::Stall() const { return parts_->core->Stall(); }

Server::~Server() {
  // Streams never end by themselves, so there is nothing to wait for.
  if (parts_->rpc != nullptr) parts_->rpc->Shutdown(std::chrono::system_clock::now());
}

}  // namespace baton::controller
