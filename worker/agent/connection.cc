#include "worker/agent/connection.h"

#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "baton/v1/worker.grpc.pb.h"
#include "worker/agent/dial.h"

namespace baton::agent {
namespace {

// The channel backs off by itself, and until it is up a call fails without touching the network.
constexpr absl::Duration kRetryAfterOutage = absl::Milliseconds(100);
constexpr absl::Duration kRetryAfterRefusal = absl::Seconds(5);

bool IsRefusal(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status) ||
         absl::IsUnimplemented(status) || absl::IsResourceExhausted(status);
}

}  // namespace

Connection::Connection(Dialer controller, v1::Hello hello, std::string host, Outbox& outbox,
                       Ranks& ranks)
    : controller_(std::move(controller)),
      hello_(std::move(hello)),
      host_(std::move(host)),
      outbox_(outbox),
      ranks_(ranks),
      channel_(controller_.Dial()),
      thread_(&Connection::Run, this) {}

Connection::~Connection() {
  Close();
  thread_.join();
}

absl::Status Connection::WaitUntilRegistered(absl::Duration timeout) {
  const auto decided = [this] { return registered_ || closed_ || IsRefusal(failure_); };
  absl::MutexLock lock(mutex_);
  mutex_.AwaitWithTimeout(absl::Condition(&decided), timeout);
  if (registered_) return absl::OkStatus();
  return WithContext(
      failure_.ok() ? absl::UnavailableError("no answer") : failure_,
      absl::StrCat("cannot register with the controller at ", controller_.address().ToString()));
}

void Connection::AwaitRelease(absl::Duration timeout) {
  const bool has_news = outbox_.HoldsRanks();
  const auto done = [&] { return closed_ || (!registered_ && !has_news); };
  absl::MutexLock lock(mutex_);
  if (!mutex_.AwaitWithTimeout(absl::Condition(&done), timeout) && has_news) {
    LOG(WARNING) << "Leaving before the controller has learnt how the ranks ended";
  }
}

void Connection::Close() {
  absl::MutexLock lock(mutex_);
  closed_ = true;
  if (context_ != nullptr) context_->TryCancel();
}

void Connection::Run() {
  for (;;) {
    grpc::ClientContext context;
    {
      absl::MutexLock lock(mutex_);
      if (closed_) return;
      context_ = &context;
    }
    const absl::Status status = Converse(context);

    absl::MutexLock lock(mutex_);
    context_ = nullptr;
    const bool was_registered = std::exchange(registered_, false);
    if (status.ok()) closed_ = true;
    if (closed_) return;
    if (was_registered || status.code() != failure_.code()) {
      LOG(WARNING) << (was_registered ? "Lost" : "Cannot register with") << " the controller at "
                   << controller_.address().ToString()
                   << ", and will keep trying: " << status.message();
    }
    failure_ = status;
    mutex_.AwaitWithTimeout(absl::Condition(&closed_),
                            IsRefusal(status) ? kRetryAfterRefusal : kRetryAfterOutage);
  }
}

absl::Status Connection::Converse(grpc::ClientContext& context) {
  const auto stub = v1::WorkerService::NewStub(channel_);
  const auto stream = stub->Attach(&context);
  v1::AttachRequest hello;
  *hello.mutable_hello() = hello_;
  outbox_.OpenStream(*hello.mutable_hello());

  absl::StatusOr<std::string> host = host_;
  v1::AttachResponse message;
  if (stream->Write(hello) && stream->Read(&message)) {
    // Only now is the controller's name sure to resolve.
    if (host_.empty()) host = LocalHostTowards(controller_.address());
    if (!host.ok()) {
      context.TryCancel();
      stream->Finish();
      return absl::FailedPreconditionError(host.status().message());
    }
    LOG(INFO) << "Registered with the controller at " << controller_.address().ToString()
              << "; ranks listen on " << *host;
    {
      absl::MutexLock lock(mutex_);
      registered_ = true;
    }
    std::thread writer([&] {
      while (const std::optional<v1::AttachRequest> next = outbox_.Next()) {
        if (!stream->Write(*next)) return;
      }
    });
    while (stream->Read(&message)) {
      if (message.has_acknowledgement()) outbox_.Acknowledge(message.acknowledgement().sequence());
      ranks_.Obey(message, *host);
    }
    outbox_.CloseStream();
    writer.join();
  }
  return controller_.Explain(stream->Finish());
}

}  // namespace baton::agent
