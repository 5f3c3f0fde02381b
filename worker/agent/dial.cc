#include "worker/agent/dial.h"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "base/terminal_text.h"
#include "base/token.h"
#include "grpcpp/client_context.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/impl/client_unary_call.h"
#include "grpcpp/impl/rpc_method.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"
#include "grpcpp/support/client_interceptor.h"

namespace baton::agent {
namespace {

namespace interception = grpc::experimental;

// gRPC's own call credentials work only over TLS, and a token is of use on loopback too.
class TokenSender final : public interception::Interceptor {
 public:
  explicit TokenSender(const std::string& header) : header_(header) {}

  void Intercept(interception::InterceptorBatchMethods* call) override {
    if (call->QueryInterceptionHookPoint(
            interception::InterceptionHookPoints::PRE_SEND_INITIAL_METADATA)) {
      call->GetSendInitialMetadata()->emplace(kTokenHeader, header_);
    }
    call->Proceed();
  }

 private:
  const std::string& header_;
};

class TokenSenders final : public interception::ClientInterceptorFactoryInterface {
 public:
  explicit TokenSenders(const std::string& token) : header_(absl::StrCat(kTokenScheme, token)) {}

  interception::Interceptor* CreateClientInterceptor(interception::ClientRpcInfo*) override {
    return new TokenSender(header_);
  }

 private:
  const std::string header_;
};

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1500);
  // A restarted controller may have the same name and a new address.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  return arguments;
}

// Any answer will do, so the messages stay bytes.
grpc::Status CheckHealth(grpc::Channel& channel, absl::Duration timeout) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  const grpc::internal::RpcMethod method("/grpc.health.v1.Health/Check",
                                         grpc::internal::RpcMethod::NORMAL_RPC);
  const grpc::Slice empty;
  grpc::ByteBuffer response;
  return grpc::internal::BlockingUnaryCall(&channel, method, &context, grpc::ByteBuffer(&empty, 1),
                                           &response);
}

bool Mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(
      phrases, [&](std::string_view phrase) { return absl::StrContainsIgnoreCase(text, phrase); });
}

// gRPC tells why a connection failed only in words. Empty if they say nothing about TLS.
std::string TlsProblem(std::string_view error, const Credentials& credentials) {
  if (credentials.ca_file.empty()) return "";
  if (Mentions(error, {"Hostname Verification", "not in peer certificate"})) {
    return absl::StrCat("its certificate is not for ", credentials.server_name,
                        "; dial a name that the certificate lists, or give --tls-server-name");
  }
  if (Mentions(error, {"has expired", "not yet valid"})) {
    return "its certificate has expired or is not yet valid; renew it, or set this machine's clock";
  }
  if (Mentions(error, {"verify failed", "VERIFY_FAILED"})) {
    return absl::StrCat("its certificate is not signed by an authority in ", credentials.ca_file);
  }
  if (Mentions(error, {"wrong version number", "WRONG_VERSION_NUMBER", "packet length too long"})) {
    return "it does not use TLS; leave out --tls-ca and BATON_TLS_CA, or give it --tls-cert";
  }
  return "";
}

// A pipe gives its contents only once.
bool CanReadAgain(const std::string& file) {
  std::error_code error;
  return file.empty() || std::filesystem::is_regular_file(file, error);
}

}  // namespace

absl::StatusOr<Dialer> Dialer::Create(std::string_view address, const Credentials& credentials) {
  Dialer dialer;
  ASSIGN_OR_RETURN(dialer.address_, ParseAddress(address));
  if (dialer.address_.port == 0) {
    return absl::InvalidArgumentError("the controller's port cannot be 0");
  }
  const bool tls = !credentials.ca_file.empty();
  if (!tls && !credentials.server_name.empty()) {
    return absl::InvalidArgumentError("--tls-server-name has no effect without --tls-ca");
  }
  Credentials& own = dialer.credentials_ = credentials;
  if (own.server_name.empty()) {
    own.server_name = address.starts_with("localhost:") ? "localhost" : dialer.address_.host;
  }
  if (own.token_file.empty() && !own.token.empty()) {
    const absl::StatusOr<std::string> token = ParseToken(own.token);
    if (!token.ok()) return WithContext(token.status(), kTokenVariable);
    own.token = *token;
  }
  RETURN_IF_ERROR(dialer.ReadFiles());
  if (!own.token.empty() && !tls && !dialer.address_.IsLoopback() && !own.insecure) {
    return absl::InvalidArgumentError(
        absl::StrCat("the token would travel to ", dialer.address_.host,
                     " in the clear; give --tls-ca, or --insecure on a network that you trust"));
  }
  return dialer;
}

absl::Status Dialer::ReadFiles() {
  if (!credentials_.token_file.empty()) {
    ASSIGN_OR_RETURN(credentials_.token, ReadToken(credentials_.token_file));
  }
  if (credentials_.ca_file.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::string authorities, ReadSecretFile(credentials_.ca_file));
  if (!absl::StrContains(authorities, "-----END CERTIFICATE-----")) {
    return absl::InvalidArgumentError(
        absl::StrCat(credentials_.ca_file, " holds no certificate in PEM"));
  }
  authorities_ = std::move(authorities);
  return absl::OkStatus();
}

void Dialer::Reload() {
  if (CanReadAgain(credentials_.token_file) && CanReadAgain(credentials_.ca_file)) {
    ReadFiles().IgnoreError();
  }
}

std::shared_ptr<grpc::Channel> Dialer::Dial() const {
  grpc::ChannelArguments arguments = Arguments();
  std::shared_ptr<grpc::ChannelCredentials> security = grpc::InsecureChannelCredentials();
  if (!authorities_.empty()) {
    security = grpc::SslCredentials({authorities_, "", ""});
    if (credentials_.server_name != address_.host) {
      arguments.SetSslTargetNameOverride(credentials_.server_name);
    }
  }
  std::vector<std::unique_ptr<interception::ClientInterceptorFactoryInterface>> interceptors;
  if (!credentials_.token.empty()) {
    interceptors.push_back(std::make_unique<TokenSenders>(credentials_.token));
  }
  return interception::CreateCustomChannelWithInterceptors(
      absl::StrCat("dns:///", address_.ToString()), security, arguments, std::move(interceptors));
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Dialer::Connect(absl::Duration timeout) const {
  std::shared_ptr<grpc::Channel> channel = Dial();
  const absl::Status health = Explain(CheckHealth(*channel, timeout));
  if (health.ok() || channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) {
    return channel;
  }
  const std::string context = absl::StrCat("cannot reach a controller at ", address_.ToString());
  if (absl::IsFailedPrecondition(health)) return WithContext(health, context);
  return absl::UnavailableError(
      absl::StrCat(context,
                   "; start one with `baton controller`, or give its address with --controller or "
                   "BATON_CONTROLLER"));
}

absl::Status Dialer::Explain(const grpc::Status& status) const {
  const std::string message = TerminalText(status.error_message());
  if (status.error_code() == grpc::UNAVAILABLE) {
    const std::string problem = TlsProblem(message, credentials_);
    if (!problem.empty()) return absl::FailedPreconditionError(problem);
    if (authorities_.empty() && Mentions(message, {"failed to connect"}) &&
        Mentions(message, {"Socket closed", "reset by peer", "End of TCP stream"})) {
      return absl::FailedPreconditionError(
          "it closed the connection at once, as a controller with TLS does; give --tls-ca or "
          "BATON_TLS_CA");
    }
  }
  return {static_cast<absl::StatusCode>(status.error_code()), message};
}

}  // namespace baton::agent
