#include "controller/access.h"

#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/token.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_context.h"

namespace baton::controller {
namespace {

std::string_view NameOf(Role role) {
  return role == Role::kAdmin ? "admin" : role == Role::kWorker ? "worker" : "reader";
}

bool IsGiven(const AccessOptions::Secret& secret) {
  return !secret.file.empty() || !secret.token.empty();
}

absl::Status CheckExposure(const AccessOptions& options, const Address& listen,
                           const std::optional<Address>& metrics_listen) {
  if (options.insecure) return absl::OkStatus();
  const bool tls = !options.tls_cert.empty();
  const bool tokens = IsGiven(options.admin);
  if (!listen.IsLoopback() && !(tls && tokens)) {
    return absl::InvalidArgumentError(
        absl::StrCat("other machines could reach ", listen.ToString(), ", so it needs ",
                     tls ? "" : "TLS (--tls-cert and --tls-key)", tls || tokens ? "" : " and ",
                     tokens ? "" : "tokens (--admin-token-file and --worker-token-file)",
                     "; on a network that you trust, --insecure does without"));
  }
  if (metrics_listen && !metrics_listen->IsLoopback() && !options.public_metrics) {
    return absl::InvalidArgumentError(absl::StrCat(
        "whoever reaches ", metrics_listen->ToString(),
        " could read job names and metrics, without TLS or a token; --public-metrics allows that"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Access> Access::Create(const AccessOptions& options, const Address& listen,
                                      const std::optional<Address>& metrics_listen) {
  Access access;
  RETURN_IF_ERROR(access.ReadCertificate(options));
  RETURN_IF_ERROR(access.ReadTokens(options));
  RETURN_IF_ERROR(CheckExposure(options, listen, metrics_listen));
  ASSIGN_OR_RETURN(access.paths_, AllowedPaths::Create(options.allowed_paths));
  LOG_IF(WARNING, !listen.IsLoopback() && access.tokens_.empty())
      << "Whoever reaches " << listen.ToString() << " can run jobs as the workers' user";
  return access;
}

absl::Status Access::ReadTokens(const AccessOptions& options) {
  for (const auto& [role, secret] :
       {std::pair(Role::kAdmin, &options.admin), std::pair(Role::kWorker, &options.worker),
        std::pair(Role::kReader, &options.reader)}) {
    if (!IsGiven(*secret)) continue;
    ASSIGN_OR_RETURN(std::string token,
                     secret->file.empty() ? ParseToken(secret->token) : ReadToken(secret->file));
    for (const auto& [other_role, other] : tokens_) {
      if (other != token) continue;
      return absl::InvalidArgumentError(absl::StrCat("the ", NameOf(other_role), " token and the ",
                                                     NameOf(role), " token must differ"));
    }
    tokens_.emplace_back(role, std::move(token));
  }
  if (tokens_.empty() || (IsGiven(options.admin) && IsGiven(options.worker))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "once there is a token, every call needs one: give both --admin-token-file and "
      "--worker-token-file");
}

absl::Status Access::ReadCertificate(const AccessOptions& options) {
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return absl::InvalidArgumentError("give both --tls-cert and --tls-key, or neither");
  }
  if (options.tls_cert.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(certificate_, ReadSecretFile(options.tls_cert));
  ASSIGN_OR_RETURN(key_, ReadSecretFile(options.tls_key));
  if (!absl::StrContains(certificate_, "-----END CERTIFICATE-----")) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.tls_cert, " holds no certificate in PEM"));
  }
  if (!absl::StrContains(key_, "PRIVATE KEY-----") || absl::StrContains(key_, "ENCRYPTED")) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.tls_key, " holds no private key in PEM without a passphrase"));
  }
  return absl::OkStatus();
}

std::shared_ptr<grpc::ServerCredentials> Access::credentials() const {
  if (!has_tls()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({key_, certificate_});
  return grpc::SslServerCredentials(options);
}

grpc::Status Access::Check(const grpc::ServerContextBase& call, Role needed) const {
  if (tokens_.empty()) return grpc::Status::OK;
  std::optional<std::string_view> header;
  const auto& headers = call.client_metadata();
  if (const auto found = headers.find(kTokenHeader); found != headers.end()) {
    header.emplace(found->second.data(), found->second.size());
  }
  grpc::Status status = CheckHeader(header, needed);
  if (!status.ok()) {
    LOG_EVERY_N_SEC(WARNING, 10) << "Refused a call from " << call.peer() << ": "
                                 << status.error_message();
  }
  return status;
}

grpc::Status Access::CheckHeader(std::optional<std::string_view> header, Role needed) const {
  if (tokens_.empty()) return grpc::Status::OK;
  if (!header || !absl::StartsWithIgnoreCase(*header, kTokenScheme)) {
    return {grpc::UNAUTHENTICATED,
            "the controller needs a token; give --token-file, BATON_TOKEN_FILE or BATON_TOKEN, or "
            "from another client the header `authorization: Bearer TOKEN`"};
  }
  const std::string_view offered = absl::StripAsciiWhitespace(header->substr(kTokenScheme.size()));
  std::optional<Role> held;
  for (const auto& [role, token] : tokens_) {
    if (TokenMatches(token, offered)) held = role;
  }
  if (!held) return {grpc::UNAUTHENTICATED, "the controller does not know this token"};
  if (held == needed || (held == Role::kAdmin && needed == Role::kReader)) return grpc::Status::OK;
  return {grpc::PERMISSION_DENIED, absl::StrCat("this needs the ", NameOf(needed),
                                                needed == Role::kReader ? " or admin" : "",
                                                " token, but got the ", NameOf(*held), " token")};
}

}  // namespace baton::controller
