#ifndef BATON_CLI_CLIENTS_SESSION_H_
#define BATON_CLI_CLIENTS_SESSION_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cli/client.h"
#include "cli/json.h"
#include "cli/output.h"

namespace baton::cli {

struct ClientOptions {
  std::string controller;
  agent::Credentials credentials;
  bool json = false;
};

// How a command waits for what it asked for.
struct Waiting {
  bool no_wait = false;
  std::optional<double> timeout_seconds;

  // Counted from now.
  absl::Time Deadline() const;
  // The error for a deadline that has passed. `what` is such as "tiny has not ended".
  absl::Status TimedOut(std::string_view what) const;
};

// What every client command has to work with.
struct Session {
  Client& client;
  bool json;

  // Prints the result in the form that was asked for.
  void Print(const Json& value, std::string_view text) const;
  void PrintJob(const v1::Job& job, std::string_view text) const;

  // Returns `job` as it is once `done` holds or it has ended. `what` is for Waiting::TimedOut.
  absl::StatusOr<v1::Job> Await(const v1::Job& job, const Waiting& waiting, std::string_view what,
                                absl::FunctionRef<bool(const v1::Job&)> done) const;
};

// How often to ask for what the controller cannot stream.
inline constexpr absl::Duration kPollInterval = absl::Milliseconds(250);

// Connects, runs `command` and prints any error.
Exit WithSession(const ClientOptions& options,
                 absl::FunctionRef<absl::StatusOr<Exit>(Session&)> command);

}  // namespace baton::cli

#endif  // BATON_CLI_CLIENTS_SESSION_H_
