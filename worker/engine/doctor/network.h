#ifndef BATON_WORKER_ENGINE_DOCTOR_NETWORK_H_
#define BATON_WORKER_ENGINE_DOCTOR_NETWORK_H_

#include <string>

#include "baton/v1/doctor.pb.h"
#include "worker/comm/communicator.h"

namespace baton::engine {

// Has NCCL write down which network it picks, unless the user has it log elsewhere. Call it before
// any other thread starts.
void LogNcclChoices();

// Times transfers and collectives in `group`, whose rank here listens on `host`.
v1::NetworkMeasures MeasureNetwork(const comm::Communicator& group, at::Device device,
                                   const std::string& host);

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_DOCTOR_NETWORK_H_
