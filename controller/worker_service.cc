#include "controller/worker_service.h"

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/terminal_text.h"
#include "baton/v1/worker.grpc.pb.h"
#include "controller/rpc_status.h"
#include "proto/message_limits.h"

namespace baton::controller {
namespace {

absl::Status CheckLimits(const v1::Hello& hello) {
  const auto is_name = [](const std::string& text) {
    return text.size() <= kMaxNameBytes && TerminalLine(text) == text;
  };
  if (!is_name(hello.worker_id()) || !is_name(hello.name()) || !is_name(hello.node()) ||
      !is_name(hello.build())) {
    return absl::InvalidArgumentError(
        absl::StrCat("a worker's id, name, node and build are printable text of at most ",
                     kMaxNameBytes, " bytes"));
  }
  for (const v1::HeldRank& rank : hello.ranks()) {
    if (!is_name(rank.id().job_id())) {
      return absl::InvalidArgumentError("a worker holds a rank with a malformed job id");
    }
  }
  return absl::OkStatus();
}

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
    // Acknowledgements must not pile up for a worker that does not read.
    if (message.has_acknowledgement() && outgoing_.size() > 1 &&
        outgoing_.back().has_acknowledgement()) {
      outgoing_.pop_back();
    }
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
      if (incoming_.has_hello() || incoming_.heartbeat().ranks_size() > slots_) {
        supervisor_.Detach(worker_id_, this);
        return Close(absl::InvalidArgumentError(
            "a stream has one hello, and a heartbeat at most a rank for each slot"));
      }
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
    RETURN_IF_ERROR(CheckLimits(incoming_.hello()));
    slots_ = incoming_.hello().slots();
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
  int slots_ = 0;
  v1::AttachRequest incoming_;
  // The first is being written.
  std::deque<v1::AttachResponse> outgoing_;
  // The call finishes with this once no write is under way.
  std::optional<grpc::Status> closing_;
};

class WorkerService final : public v1::WorkerService::CallbackService {
 public:
  WorkerService(EventLoop& loop, Supervisor& supervisor, const Access& access)
      : loop_(loop), supervisor_(supervisor), access_(access) {}

  grpc::ServerBidiReactor<v1::AttachRequest, v1::AttachResponse>* Attach(
      grpc::CallbackServerContext* context) override {
    if (const grpc::Status allowed = access_.Check(*context, Role::kWorker); !allowed.ok()) {
      return new Refusal<grpc::ServerBidiReactor<v1::AttachRequest, v1::AttachResponse>>(allowed);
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
