#ifndef BATON_WORKER_ENGINE_FAILURES_H_
#define BATON_WORKER_ENGINE_FAILURES_H_

#include "absl/status/status.h"
#include "baton/v1/engine.pb.h"

namespace baton::engine {

// What to tell the controller about an error, so that it knows whether a restart could help.

// Aborted stands for training that has diverged. Only an error of loading can blame the input.
v1::Failed DescribeFailure(const absl::Status& error, bool while_starting);

// For use while an exception is being handled.
v1::Failed DescribeCurrentException();

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_FAILURES_H_
