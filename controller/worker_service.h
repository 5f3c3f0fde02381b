#ifndef BATON_CONTROLLER_WORKER_SERVICE_H_
#define BATON_CONTROLLER_WORKER_SERVICE_H_

#include <memory>

#include "controller/access.h"
#include "controller/event_loop.h"
#include "controller/supervisor.h"
#include "grpcpp/impl/service_type.h"

namespace baton::controller {

// baton.v1.WorkerService. It uses `supervisor` only on `loop`, and needs no thread for a stream.
std::unique_ptr<grpc::Service> NewWorkerService(EventLoop& loop, Supervisor& supervisor,
                                                const Access& access);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_WORKER_SERVICE_H_
