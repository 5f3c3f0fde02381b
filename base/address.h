#ifndef BATON_BASE_ADDRESS_H_
#define BATON_BASE_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace baton {

struct Address {
  // A name or an IP address, without brackets.
  std::string host;
  int port = 0;

  // "host:port", or "[host]:port" for IPv6.
  std::string ToString() const;
  // Only an IP address can be, since a name may lead elsewhere at its next look-up.
  bool IsLoopback() const;
};

// Reads "host:port" or "[ipv6]:port". "port", ":port" and "localhost:port" mean 127.0.0.1.
absl::StatusOr<Address> ParseAddress(std::string_view text);

// Binds `address` for a moment, to give the system's reason why a server could not listen there.
absl::Status CheckCanListen(const Address& address);

// Connects to `peer` for a moment, to give the system's reason why it does not accept within ten
// seconds.
absl::Status CheckReachable(const Address& peer);

struct Listener {
  // The caller's to close.
  int socket;
  int port;
};

// Listens on a free port of `host`.
absl::StatusOr<Listener> Listen(const std::string& host);

// The name of this machine's network interface that has the address of `host`, or "".
std::string InterfaceOf(const std::string& host);

// The IP address from which this machine would reach `peer`. Sends nothing to it.
absl::StatusOr<std::string> LocalHostTowards(const Address& peer);

}  // namespace baton

#endif  // BATON_BASE_ADDRESS_H_
