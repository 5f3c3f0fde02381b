#ifndef BATON_WORKER_AGENT_DIAL_H_
#define BATON_WORKER_AGENT_DIAL_H_

#include <memory>

#include "base/address.h"
#include "grpcpp/channel.h"

namespace baton::agent {

// A channel to a controller, for workers and clients alike. It ignores proxy variables, notices a
// dead peer within half a minute, and tries to reconnect at least every two seconds.
std::shared_ptr<grpc::Channel> DialController(const Address& address);

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_DIAL_H_
