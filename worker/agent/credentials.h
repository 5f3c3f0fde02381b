#ifndef BATON_WORKER_AGENT_CREDENTIALS_H_
#define BATON_WORKER_AGENT_CREDENTIALS_H_

#include <string>

namespace baton::agent {

// How a worker or a client knows its controller, and what it shows to it.
struct Credentials {
  // The authorities that may have signed the controller's certificate, in PEM. Empty means no TLS.
  std::string ca_file;
  // The name that the certificate must have. Empty means the host that is dialled.
  std::string server_name;
  // The file wins. With neither, calls carry no token.
  std::string token_file;
  std::string token;
  // Allows a token to leave the machine without TLS.
  bool insecure = false;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_CREDENTIALS_H_
