#include "base/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/owned_fd.h"
#include "base/status_macros.h"

namespace baton {
namespace {

constexpr std::string_view kLoopback = "127.0.0.1";

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

absl::StatusOr<AddressList> LookUp(const Address& address, int socket_type) {
  addrinfo hints{};
  hints.ai_socktype = socket_type;
  hints.ai_flags = AI_NUMERICSERV;
  addrinfo* list = nullptr;
  const std::string port = absl::StrCat(address.port);
  if (const int error = getaddrinfo(address.host.c_str(), port.c_str(), &hints, &list)) {
    return absl::UnavailableError(
        absl::StrCat("cannot resolve ", address.host, ": ", gai_strerror(error)));
  }
  return AddressList(list, freeaddrinfo);
}

// Empty unless it is an IP address.
std::string NumericHost(const sockaddr* address) {
  char text[NI_MAXHOST] = "";
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  return text;
}

absl::Status Failure(std::string_view context, int error) {
  return absl::UnavailableError(absl::StrCat(context, ": ", std::strerror(error)));
}

bool IsHostCharacter(char c) {
  return absl::ascii_isalnum(c) || std::string_view(".-_:%").find(c) != std::string_view::npos;
}

}  // namespace

std::string Address::ToString() const {
  if (host.find(':') == std::string::npos) return absl::StrCat(host, ":", port);
  return absl::StrCat("[", host, "]:", port);
}

bool Address::IsLoopback() const {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  return inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

absl::StatusOr<Address> ParseAddress(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = colon == std::string_view::npos ? "" : text.substr(0, colon);
  const std::string_view port = colon == std::string_view::npos ? text : text.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);

  Address address{.host = std::string(host.empty() || host == "localhost" ? kLoopback : host)};
  if (!std::ranges::all_of(host, IsHostCharacter) ||
      bracketed != (host.find(':') != std::string_view::npos) ||
      !std::ranges::all_of(port, absl::ascii_isdigit) || !absl::SimpleAtoi(port, &address.port) ||
      address.port > 65535) {
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", text, "\" is not an address: write host:port, [ipv6]:port or a port up to 65535"));
  }
  return address;
}

absl::Status CheckCanListen(const Address& address) {
  const std::string context = absl::StrCat("cannot listen on ", address.ToString());
  const absl::StatusOr<AddressList> list = LookUp(address, SOCK_STREAM);
  if (!list.ok()) return WithContext(list.status(), context);
  int error = 0;
  for (const addrinfo* entry = list->get(); entry != nullptr; entry = entry->ai_next) {
    const OwnedFd fd(socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!fd.is_open()) {
      error = errno;
      continue;
    }
    const int on = 1;
    setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(fd.get(), entry->ai_addr, entry->ai_addrlen) == 0) return absl::OkStatus();
    error = errno;
  }
  return Failure(context, error);
}

absl::Status CheckReachable(const Address& peer) {
  const std::string context = absl::StrCat("cannot reach ", peer.ToString());
  ASSIGN_OR_RETURN(const AddressList first, LookUp(peer, SOCK_STREAM));
  const OwnedFd fd(socket(first->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd.is_open()) return Failure(context, errno);
  const timeval limit = {.tv_sec = 10, .tv_usec = 0};
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  if (connect(fd.get(), first->ai_addr, first->ai_addrlen) == 0) return absl::OkStatus();
  return Failure(context, errno == EINPROGRESS ? ETIMEDOUT : errno);
}

absl::StatusOr<Listener> Listen(const std::string& host) {
  const std::string context = absl::StrCat("cannot listen on ", host);
  const absl::StatusOr<AddressList> list = LookUp({host, 0}, SOCK_STREAM);
  if (!list.ok()) return WithContext(list.status(), context);
  addrinfo& first = **list;
  OwnedFd fd(socket(first.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd.is_open()) return Failure(context, errno);
  if (bind(fd.get(), first.ai_addr, first.ai_addrlen) != 0 || listen(fd.get(), SOMAXCONN) != 0 ||
      getsockname(fd.get(), first.ai_addr, &first.ai_addrlen) != 0) {
    return Failure(context, errno);
  }
  char port[NI_MAXSERV];
  getnameinfo(first.ai_addr, first.ai_addrlen, nullptr, 0, port, sizeof port, NI_NUMERICSERV);
  return Listener{fd.Release(), std::stoi(port)};
}

std::string InterfaceOf(const std::string& host) {
  const absl::StatusOr<AddressList> list = LookUp({host, 0}, SOCK_STREAM);
  ifaddrs* all = nullptr;
  if (!list.ok() || getifaddrs(&all) != 0) return "";
  const absl::Cleanup free_all = [all] { freeifaddrs(all); };
  const std::string own = NumericHost((*list)->ai_addr);
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr != nullptr && NumericHost(one->ifa_addr) == own) return one->ifa_name;
  }
  return "";
}

absl::StatusOr<std::string> LocalHostTowards(const Address& peer) {
  ASSIGN_OR_RETURN(const AddressList list, LookUp(peer, SOCK_DGRAM));
  for (const addrinfo* entry = list.get(); entry != nullptr; entry = entry->ai_next) {
    const OwnedFd fd(socket(entry->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!fd.is_open()) continue;
    // Connecting a datagram socket only picks the route.
    sockaddr_storage storage{};
    auto* local = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    if (connect(fd.get(), entry->ai_addr, entry->ai_addrlen) == 0 &&
        getsockname(fd.get(), local, &size) == 0) {
      const std::string host = NumericHost(local);
      // All ranks of a job must use one address family, however their workers wrote "loopback".
      return host == "::1" ? std::string(kLoopback) : host;
    }
  }
  return absl::UnavailableError(absl::StrCat("no route to ", peer.host));
}

}  // namespace baton
