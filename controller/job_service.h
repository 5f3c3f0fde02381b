#ifndef BATON_CONTROLLER_JOB_SERVICE_H_
#define BATON_CONTROLLER_JOB_SERVICE_H_

#include <memory>

#include "controller/access.h"
#include "controller/core.h"
#include "grpcpp/impl/service_type.h"

namespace baton::controller {

// baton.v1.JobService. `core` and `access` must outlive it.
std::unique_ptr<grpc::Service> NewJobService(Core& core, const Access& access);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_JOB_SERVICE_H_
