#include "cli/clients/session.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/job_json.h"

namespace baton::cli {

absl::Time Waiting::Deadline() const {
  return timeout_seconds ? absl::Now() + absl::Seconds(*timeout_seconds) : absl::InfiniteFuture();
}

absl::Status Waiting::TimedOut(std::string_view what) const {
  return absl::DeadlineExceededError(
      absl::StrCat(what, " after ", timeout_seconds.value_or(0), " s"));
}

void Session::Print(const Json& value, std::string_view text) const {
  PrintResult(json ? value.text() : text);
}

void Session::PrintJob(const v1::Job& job, std::string_view text) const {
  Print(JobToJson(job), text);
}

absl::StatusOr<v1::Job> Session::Await(const v1::Job& job, const Waiting& waiting,
                                       std::string_view what,
                                       absl::FunctionRef<bool(const v1::Job&)> done) const {
  if (job.has_end_time() || done(job)) return job;
  absl::StatusOr<v1::Job> last = client.WatchUntil(job.id(), waiting.Deadline(), done);
  if (absl::IsDeadlineExceeded(last.status())) return waiting.TimedOut(what);
  return last;
}

Exit WithSession(const ClientOptions& options,
                 absl::FunctionRef<absl::StatusOr<Exit>(Session&)> command) {
  const absl::StatusOr<std::unique_ptr<Client>> client =
      Client::Connect(options.controller, options.credentials);
  if (!client.ok()) return Fail(client.status());
  Session session = {**client, options.json};
  const absl::StatusOr<Exit> exit = command(session);
  return exit.ok() ? *exit : Fail(exit.status());
}

}  // namespace baton::cli
