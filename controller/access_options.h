#ifndef BATON_CONTROLLER_ACCESS_OPTIONS_H_
#define BATON_CONTROLLER_ACCESS_OPTIONS_H_

#include <string>
#include <vector>

namespace baton::controller {

// Who may do what. By default, whoever reaches loopback may do anything.
struct AccessOptions {
  // One or neither.
  struct Secret {
    std::string file;
    std::string token;
  };

  // Files in PEM; both or neither.
  std::string tls_cert;
  std::string tls_key;
  // The admins' and the workers' come together. The readers' is optional.
  Secret admin;
  Secret worker;
  Secret reader;
  // Allows listening beyond loopback without TLS or tokens.
  bool insecure = false;
  // Allows the Prometheus endpoint, which has neither, beyond loopback.
  bool public_metrics = false;
  // The folders that a job's paths must lie in. Empty allows any path.
  std::vector<std::string> allowed_paths;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_ACCESS_OPTIONS_H_
