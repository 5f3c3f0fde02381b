#ifndef BATON_WORKER_AGENT_DIAL_H_
#define BATON_WORKER_AGENT_DIAL_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/address.h"
#include "grpcpp/channel.h"
#include "worker/agent/credentials.h"

namespace baton::agent {

// Makes channels to one controller, for workers and clients alike. Every call on them carries the
// token. They ignore proxy variables, notice a dead peer within half a minute, and try to reconnect
// at least every two seconds.
class Dialer {
 public:
  // Reads the files. InvalidArgument if one is unusable, or if a token would travel in the clear.
  static absl::StatusOr<Dialer> Create(std::string_view address, const Credentials& credentials);

  // Takes up a new token or authority from the files. One that is unusable now changes nothing.
  void Reload();

  // Does not wait. Each channel has a connection of its own.
  std::shared_ptr<grpc::Channel> Dial() const;
  // Returns once the controller has answered, or else says why it has not.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(absl::Duration timeout) const;

  // A call's result. A connection that failed over TLS gives FailedPrecondition, with advice.
  absl::Status Explain(const grpc::Status& status) const;

  const Address& address() const { return address_; }

 private:
  Dialer() = default;

  absl::Status ReadFiles();

  Address address_;
  // With the token and the server's name filled in.
  Credentials credentials_;
  std::string authorities_;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_DIAL_H_
