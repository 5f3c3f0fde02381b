#include "cli/client.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "baton/v1/client.grpc.pb.h"
#include "cli/output.h"
#include "worker/agent/dial.h"

namespace baton::cli {
namespace {

constexpr absl::Duration kConnectTimeout = absl::Seconds(5);
constexpr absl::Duration kCallTimeout = absl::Seconds(60);
constexpr absl::Duration kLongestOutage = absl::Minutes(10);

using Stub = v1::JobService::Stub;

// Whether `channel` came up.
bool AwaitConnection(grpc::Channel& channel, absl::Time deadline) {
  for (;;) {
    const grpc_connectivity_state state = channel.GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) return true;
    if (!channel.WaitForStateChange(state, absl::ToChronoTime(deadline))) return false;
  }
}

class GrpcClient final : public Client {
 public:
  GrpcClient(std::string address, std::shared_ptr<grpc::Channel> channel)
      : address_(std::move(address)),
        channel_(std::move(channel)),
        stub_(v1::JobService::NewStub(channel_)) {}

  absl::StatusOr<v1::Job> Submit(const v1::JobSpec& spec) override {
    v1::SubmitJobRequest request;
    *request.mutable_spec() = spec;
    ASSIGN_OR_RETURN(const auto response, Call(&Stub::SubmitJob, request));
    return response.job();
  }

  absl::StatusOr<v1::Job> Get(const std::string& job) override {
    v1::GetJobRequest request;
    request.set_job(job);
    ASSIGN_OR_RETURN(const auto response, Call(&Stub::GetJob, request));
    return response.job();
  }

  absl::StatusOr<std::vector<v1::Job>> List(int limit) override {
    constexpr int kPage = 1000;
    std::vector<v1::Job> jobs;
    v1::ListJobsRequest request;
    do {
      const int missing = limit - static_cast<int>(jobs.size());
      request.set_page_size(limit == 0 ? kPage : std::min(kPage, missing));
      ASSIGN_OR_RETURN(const auto page, Call(&Stub::ListJobs, request));
      jobs.insert(jobs.end(), page.jobs().begin(), page.jobs().end());
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty() && (limit == 0 || std::ssize(jobs) < limit));
    return jobs;
  }

  absl::StatusOr<v1::Job> Cancel(const std::string& job, bool force) override {
    v1::CancelJobRequest request;
    request.set_job(job);
    request.set_force(force);
    ASSIGN_OR_RETURN(const auto response, Call(&Stub::CancelJob, request));
    return response.job();
  }

  absl::StatusOr<v1::Job> Watch(const std::string& id, absl::Time deadline,
                                absl::FunctionRef<void(const v1::Job&)> on_change) override {
    v1::WatchJobRequest request;
    request.set_job(id);
    v1::WatchJobResponse response;
    RETURN_IF_ERROR(Stream(deadline, [&](grpc::ClientContext& context) {
      const auto reader = stub_->WatchJob(&context, request);
      while (reader->Read(&response)) on_change(response.job());
      return reader->Finish();
    }));
    return response.job();
  }

  absl::Status StreamMetrics(
      v1::StreamMetricsRequest request,
      absl::FunctionRef<void(const v1::StreamMetricsResponse&)> on_steps) override {
    return Stream(absl::InfiniteFuture(), [&](grpc::ClientContext& context) {
      const auto reader = stub_->StreamMetrics(&context, request);
      for (v1::StreamMetricsResponse response; reader->Read(&response);) {
        on_steps(response);
        for (const v1::StepMetrics& step : response.steps()) request.set_from_step(step.step() + 1);
      }
      return reader->Finish();
    });
  }

 private:
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + kCallTimeout));
    Response response;
    RETURN_IF_ERROR(Convert((*stub_.*method)(&context, request, &response)));
    return response;
  }

  // Repeats `call` for as long as it ends because the controller went away and that comes back.
  absl::Status Stream(absl::Time deadline,
                      absl::FunctionRef<grpc::Status(grpc::ClientContext&)> call) {
    for (;;) {
      grpc::ClientContext context;
      if (deadline != absl::InfiniteFuture()) context.set_deadline(absl::ToChronoTime(deadline));
      absl::Status status = Convert(call(context));
      if (!absl::IsUnavailable(status) && !absl::IsCancelled(status)) return status;
      PrintMessage(absl::StrCat("Lost the controller at ", address_, "; reconnecting"));
      // A controller that is shutting down may accept a call and break it at once.
      absl::SleepFor(absl::Milliseconds(250));
      if (!AwaitConnection(*channel_, std::min(deadline, absl::Now() + kLongestOutage))) {
        return absl::UnavailableError(
            absl::StrCat("the controller at ", address_, " did not come back"));
      }
    }
  }

  absl::Status Convert(const grpc::Status& result) const {
    absl::Status status(static_cast<absl::StatusCode>(result.error_code()), result.error_message());
    if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
        absl::IsUnimplemented(status)) {
      return WithContext(status, absl::StrCat("no answer from a Baton controller at ", address_));
    }
    return status;
  }

  const std::string address_;
  const std::shared_ptr<grpc::Channel> channel_;
  const std::unique_ptr<Stub> stub_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(const std::string& address,
                                                        const agent::Credentials& credentials) {
  ASSIGN_OR_RETURN(const agent::Dialer dialer, agent::Dialer::Create(address, credentials));
  ASSIGN_OR_RETURN(std::shared_ptr<grpc::Channel> channel, dialer.Connect(kConnectTimeout));
  return std::make_unique<GrpcClient>(dialer.address().ToString(), std::move(channel));
}

}  // namespace baton::cli
