#ifndef BATON_CONTROLLER_JOB_SERVICE_H_
#define BATON_CONTROLLER_JOB_SERVICE_H_

#include <memory>

#include "controller/event_loop.h"
#include "controller/job_table.h"
#include "controller/supervisor.h"
#include "controller/watchers.h"
#include "grpcpp/impl/service_type.h"

namespace baton::controller {

// The controller's state, and the loop on which alone it may be used.
struct Core {
  EventLoop& loop;
  JobTable& jobs;
  Supervisor& supervisor;
  Watchers& watchers;
};

// baton.v1.JobService. A stream holds one message at a time and fetches the next when its client
// has taken that, so a slow client delays nobody else.
std::unique_ptr<grpc::Service> NewJobService(const Core& core);

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_JOB_SERVICE_H_
