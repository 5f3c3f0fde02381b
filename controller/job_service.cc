#include "controller/job_service.h"

#include <optional>
#include <string>
#include <utility>

#include "base/status_macros.h"
#include "baton/v1/client.grpc.pb.h"
#include "controller/admission.h"
#include "controller/rpc_status.h"

namespace baton::controller {
namespace {

// A stream of messages about one job. gRPC's callbacks only post to the loop, which alone touches
// the members and in the end deletes the object.
template <typename Response>
class JobStream : public grpc::ServerWriteReactor<Response>, private Watcher {
 public:
  explicit JobStream(const Core& core) : core_(core) {}

  JobStream* Open(const std::string& id_or_name) {
    core_.loop.Post([this, id_or_name] {
      const absl::StatusOr<v1::Job> job = core_.jobs.Get(id_or_name);
      if (!job.ok()) return Close(job.status());
      job_id_ = job->id();
      watching_ = core_.watchers.Add(job_id_, this);
      OnJobChanged();
    });
    return this;
  }

  void OnWriteDone(bool ok) override {
    core_.loop.Post([this, ok] {
      writing_ = false;
      ok ? Pump() : Close(absl::CancelledError());
    });
  }

  void OnCancel() override {
    // A write that is under way fails, and closes the stream then.
    core_.loop.Post([this] {
      cancelled_ = true;
      Pump();
    });
  }

  void OnDone() override {
    core_.loop.Post([this] {
      if (watching_) core_.watchers.Remove(*watching_);
      delete this;
    });
  }

 protected:
  struct Next {
    std::optional<Response> message;
    // Nothing follows.
    bool last = false;
  };

  // `changed` says whether the job has changed since the previous call.
  virtual absl::StatusOr<Next> Fetch(JobTable& jobs, const std::string& job_id, bool changed) = 0;

 private:
  void OnJobChanged() override {
    changed_ = true;
    Pump();
  }

  void Pump() {
    if (closed_ || writing_) return;
    if (cancelled_) return Close(absl::CancelledError());
    if (next_.last) return Close(absl::OkStatus());
    absl::StatusOr<Next> next = Fetch(core_.jobs, job_id_, std::exchange(changed_, false));
    if (!next.ok()) return Close(next.status());
    next_ = *std::move(next);
    if (next_.message) {
      writing_ = true;
      this->StartWrite(&*next_.message);
    } else if (next_.last) {
      Close(absl::OkStatus());
    }
  }

  void Close(const absl::Status& status) {
    closed_ = true;
    this->Finish(ToRpcStatus(status));
  }

  const Core core_;
  std::string job_id_;
  std::optional<Watchers::Handle> watching_;
  Next next_;
  bool changed_ = false;
  bool writing_ = false;
  bool cancelled_ = false;
  bool closed_ = false;
};

class StatusStream final : public JobStream<v1::WatchJobResponse> {
 public:
  using JobStream::JobStream;

 private:
  absl::StatusOr<Next> Fetch(JobTable& jobs, const std::string& job_id, bool changed) override {
    Next next;
    if (!changed) return next;
    ASSIGN_OR_RETURN(*next.message.emplace().mutable_job(), jobs.Get(job_id));
    next.last = HasEnded(next.message->job());
    return next;
  }
};

class MetricsStream final : public JobStream<v1::StreamMetricsResponse> {
 public:
  MetricsStream(const Core& core, const v1::StreamMetricsRequest& request)
      : JobStream(core), follow_(request.follow()), next_step_(request.from_step()) {}

 private:
  absl::StatusOr<Next> Fetch(JobTable& jobs, const std::string& job_id, bool) override {
    ASSIGN_OR_RETURN(StepPage page, jobs.Steps(job_id, next_step_));
    Next next;
    next.last = !page.more && (page.job_ended || !follow_);
    if (page.steps.empty()) return next;
    next_step_ = page.steps.back().step() + 1;
    next.message.emplace();
    for (v1::StepMetrics& step : page.steps) *next.message->add_steps() = std::move(step);
    return next;
  }

  const bool follow_;
  int64_t next_step_;
};

template <typename Response>
absl::Status PutJob(absl::StatusOr<v1::Job> job, Response* response) {
  ASSIGN_OR_RETURN(*response->mutable_job(), std::move(job));
  return absl::OkStatus();
}

class JobService final : public v1::JobService::CallbackService {
 public:
  explicit JobService(const Core& core) : core_(core) {}

  grpc::ServerUnaryReactor* SubmitJob(grpc::CallbackServerContext* context,
                                      const v1::SubmitJobRequest* request,
                                      v1::SubmitJobResponse* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    admission_.Post([=, this] {
      absl::StatusOr<AdmittedJob> admitted = Admit(request->spec());
      if (!admitted.ok()) return reactor->Finish(ToRpcStatus(admitted.status()));
      Answer(reactor, [=, this, job = *std::move(admitted)] {
        return PutJob(core_.supervisor.Submit(job), response);
      });
    });
    return reactor;
  }

  grpc::ServerUnaryReactor* GetJob(grpc::CallbackServerContext* context,
                                   const v1::GetJobRequest* request,
                                   v1::GetJobResponse* response) override {
    return Answer(context->DefaultReactor(),
                  [=, this] { return PutJob(core_.jobs.Get(request->job()), response); });
  }

  grpc::ServerUnaryReactor* ListJobs(grpc::CallbackServerContext* context,
                                     const v1::ListJobsRequest* request,
                                     v1::ListJobsResponse* response) override {
    return Answer(context->DefaultReactor(), [=, this]() -> absl::Status {
      ASSIGN_OR_RETURN(*response, core_.jobs.List(*request));
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* CancelJob(grpc::CallbackServerContext* context,
                                      const v1::CancelJobRequest* request,
                                      v1::CancelJobResponse* response) override {
    return Answer(context->DefaultReactor(), [=, this] {
      return PutJob(core_.supervisor.Cancel(request->job(), request->force()), response);
    });
  }

  grpc::ServerWriteReactor<v1::WatchJobResponse>* WatchJob(
      grpc::CallbackServerContext*, const v1::WatchJobRequest* request) override {
    return (new StatusStream(core_))->Open(request->job());
  }

  grpc::ServerWriteReactor<v1::StreamMetricsResponse>* StreamMetrics(
      grpc::CallbackServerContext*, const v1::StreamMetricsRequest* request) override {
    return (new MetricsStream(core_, *request))->Open(request->job());
  }

 private:
  // Runs `handler` on the loop, and finishes the call with its status.
  template <typename Handler>
  grpc::ServerUnaryReactor* Answer(grpc::ServerUnaryReactor* reactor, Handler handler) {
    core_.loop.Post(
        [reactor, handler = std::move(handler)] { reactor->Finish(ToRpcStatus(handler())); });
    return reactor;
  }

  const Core core_;
  // Admission reads files, and slow storage must not hold up supervision.
  EventLoop admission_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewJobService(const Core& core) {
  return std::make_unique<JobService>(core);
}

}  // namespace baton::controller
