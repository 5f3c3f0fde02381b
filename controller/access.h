#ifndef BATON_CONTROLLER_ACCESS_H_
#define BATON_CONTROLLER_ACCESS_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/address.h"
#include "controller/access_options.h"
#include "controller/access_paths.h"
#include "grpcpp/support/status.h"

namespace grpc {
class ServerContextBase;
class ServerCredentials;
}  // namespace grpc

namespace baton::controller {

// An admin may do what a reader may. A worker may only attach, which nobody else may.
enum class Role { kReader, kWorker, kAdmin };

// Decides which calls and which jobs a controller takes. Thread-safe.
class Access {
 public:
  // Allows everything.
  Access() = default;

  // Reads the files. InvalidArgument if they are unusable, or too little for these addresses.
  static absl::StatusOr<Access> Create(const AccessOptions& options, const Address& listen,
                                       const std::optional<Address>& metrics_listen);

  // Unauthenticated without a known token, and PermissionDenied with another role's. Never waits.
  grpc::Status Check(const grpc::ServerContextBase& call, Role needed) const;
  // The same, given the call's authorization header.
  grpc::Status CheckHeader(std::optional<std::string_view> header, Role needed) const;

  // PermissionDenied, naming each path that leaves the allowed folders. Call it before resolving
  // the job, which opens files. It waits for storage, so it is not for the supervisor's thread.
  absl::Status CheckPaths(const v1::JobSpec& job) const { return paths_.Check(job); }

  bool has_tls() const { return !certificate_.empty(); }
  std::shared_ptr<grpc::ServerCredentials> credentials() const;

 private:
  absl::Status ReadTokens(const AccessOptions& options);
  absl::Status ReadCertificate(const AccessOptions& options);

  std::vector<std::pair<Role, std::string>> tokens_;
  std::string certificate_;
  std::string key_;
  AllowedPaths paths_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_ACCESS_H_
