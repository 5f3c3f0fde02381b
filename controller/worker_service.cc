#include "controller/worker_service.h"

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/log/log.h"
#include "baton/v1/worker.grpc.pb.h"
#include "controller/rpc_status.h"

namespace baton::controller {
namespace {

// One worker's stream. gRPC's callbacks only post to the loop, which alone touches the members and
// in the end deletes the object.
class WorkerStream final : public grpc::ServerBidiReactor<v1::AttachRequest, v1::AttachResponse>,
                           public WorkerLink {
 public:
  WorkerStream(EventLoop& loop, Supervisor& supervisor) : loop_(loop), supervisor_(supervisor) {
    StartRead(&incoming_);
  }

  void Send(v1::AttachResponse message) override {
    if (closing_) return;
    outgoing_.push_back(std::move(message));
    if (outgoing_.size() == 1) StartWrite(&outgoing_.front());
  }

  void Close(const absl::Status& reason) override {
    if (closing_) return;
    closing_ = ToRpcStatus(reason);
    if (outgoing_.empty()) Finish(*closing_);
  }

  void OnReadDone(bool ok) override {
    loop_.Post([this, ok] { ok ? Handle() : Disconnect(); });
  }

  void OnWriteDone(bool ok) override {
    loop_.Post([this, ok] {
      if (!ok) Disconnect();
      if (closing_) return Finish(*closing_);
      outgoing_.pop_front();
      if (!outgoing_.empty()) StartWrite(&outgoing_.front());
    });
  }

  void OnDone() override {
    loop_.Post([this] {
      // No read was left to fail if the last one arrived after Close.
      supervisor_.Detach(worker_id_, this);
      delete this;
    });
  }

 private:
  void Handle() {
    if (closing_) return;
    if (!worker_id_.empty()) {
      supervisor_.Receive(worker_id_, this, incoming_);
    } else if (const absl::Status attached = Attach(); !attached.ok()) {
      LOG_EVERY_N_SEC(WARNING, 60) << "Refused a worker: " << attached.message();
      return Close(attached);
    }
    // Reading only now keeps a worker from running ahead of the loop.
    StartRead(&incoming_);
  }

  absl::Status Attach() {
    if (!incoming_.has_hello()) return absl::InvalidArgumentError("a stream starts with a hello");
    worker_id_ = incoming_.hello().worker_id();
    return supervisor_.Attach(incoming_.hello(), this);
  }

  void Disconnect() {
    supervisor_.Detach(worker_id_, this);
    Close(absl::UnavailableError("the stream broke"));
  }

  EventLoop& loop_;
  Supervisor& supervisor_;
  std::string worker_id_;
  v1::AttachRequest incoming_;
  // The first is being written.
  std::deque<v1::AttachResponse> outgoing_;
  // The call finishes with this once no write is under way.
  std::optional<grpc::Status> closing_;
};

// Ends a call without reading from it.
class Refusal final : public grpc::ServerBidiReactor<v1::AttachRequest, v1::AttachResponse> {
 public:
  explicit Refusal(grpc::Status status) { Finish(std::move(status)); }
  void OnDone() override { delete this; }
};

class WorkerService final : public v1::WorkerService::CallbackService {
 public:
  WorkerService(EventLoop& loop, Supervisor& supervisor, const Access& access)
      : loop_(loop), supervisor_(supervisor), access_(access) {}

  grpc::ServerBidiReactor<v1::AttachRequest, v1::AttachResponse>* Attach(
      grpc::CallbackServerContext* context) override {
    if (grpc::Status allowed = access_.Check(*context, Role::kWorker); !allowed.ok()) {
      return new Refusal(std::move(allowed));
    }
    return new WorkerStream(loop_, supervisor_);
  }

 private:
  EventLoop& loop_;
  Supervisor& supervisor_;
  const Access& access_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewWorkerService(EventLoop& loop, Supervisor& supervisor,
                                                const Access& access) {
  return std::make_unique<WorkerService>(loop, supervisor, access);
}

}  // namespace baton::controller
