#ifndef BATON_CONTROLLER_SERVER_H_
#define BATON_CONTROLLER_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "controller/access_options.h"
#include "controller/policy.h"

namespace baton::controller {

// A running controller: the job store, the supervisor, the gRPC services and the Prometheus
// endpoint, on threads of their own. Thread-safe.
class Server {
 public:
  struct Options {
    // "host:port". A bare ":port" or "port" means loopback, and port 0 picks a free one.
    std::string listen = "127.0.0.1:0";
    // Written the same way. Empty means no Prometheus endpoint.
    std::string metrics_listen;
    // Holds the database, and is created if need be. Only one controller can use it at a time.
    // Empty keeps jobs in a temporary file, for a controller that lives no longer than its job.
    std::string state_dir;
    // How long a worker may be away or silent before its jobs go on without it.
    absl::Duration worker_grace = absl::Seconds(30);
    Policy policy;
    AccessOptions access;
  };

  // Returns once the controller accepts calls. A malformed option gives InvalidArgument.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options);

  // Breaks open calls. Running jobs train on, and the next controller picks them up.
  ~Server();

  // "host:port", with the port really in use.
  const std::string& address() const { return address_; }
  // Empty if there is no endpoint.
  const std::string& metrics_address() const { return metrics_address_; }
  // How long it has been unable to supervise or to answer, as on a disk that hangs. Normally a
  // fraction of a second.
  absl::Duration Stall() const;

 private:
  struct Parts;

  Server();

  std::unique_ptr<Parts> parts_;
  std::string address_;
  std::string metrics_address_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_SERVER_H_
