#ifndef BATON_CLI_CLIENT_H_
#define BATON_CLI_CLIENT_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "baton/v1/client.pb.h"
#include "worker/agent/credentials.h"

namespace baton::cli {

// A connection to a controller. `job` is a name or an id. Thread-safe.
class Client {
 public:
  // Fails within seconds if nothing answers at `address`.
  static absl::StatusOr<std::unique_ptr<Client>> Connect(const std::string& address,
                                                         const agent::Credentials& credentials);

  virtual ~Client() = default;

  virtual absl::StatusOr<v1::Job> Submit(const v1::JobSpec& spec) = 0;
  virtual absl::StatusOr<v1::Job> Get(const std::string& job) = 0;
  // Newest first; a `limit` of 0 means all.
  virtual absl::StatusOr<std::vector<v1::Job>> List(int limit) = 0;
  virtual absl::StatusOr<v1::Job> Cancel(const std::string& job, bool force) = 0;

  // These two outlast a restart of the controller. They take an id, as a name may pass to a new
  // job.

  // Returns the job once it has ended, or DeadlineExceeded.
  virtual absl::StatusOr<v1::Job> Watch(const std::string& id, absl::Time deadline,
                                        absl::FunctionRef<void(const v1::Job&)> on_change) = 0;
  // Gives each step once, in order and in batches.
  virtual absl::Status StreamMetrics(
      v1::StreamMetricsRequest request,
      absl::FunctionRef<void(const v1::StreamMetricsResponse&)> on_steps) = 0;
};

}  // namespace baton::cli

#endif  // BATON_CLI_CLIENT_H_
