#include "worker/agent/examinations.h"

#include <atomic>
#include <functional>
#include <optional>
#include <thread>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "base/terminal_text.h"
#include "worker/agent/doctor_process.h"

namespace baton::agent {

// One child, and the thread that starts it and waits for its replies.
class Examinations::Session {
 public:
  Session(int64_t number, const EngineFile& engine, Outbox& outbox)
      : thread_([this, number, &engine, &outbox] {
          Run(number, engine, outbox);
          over_ = true;
        }) {}

  ~Session() {
    End();
    thread_.join();
  }

  void Ask(v1::DoctorRequest request) {
    const absl::MutexLock lock(mutex_);
    request_ = std::move(request);
  }

  void End() {
    const absl::MutexLock lock(mutex_);
    ended_ = true;
    if (process_ != nullptr) process_->Kill();
  }

  bool over() const { return over_; }

 private:
  void Run(int64_t number, const EngineFile& engine, Outbox& outbox) {
    // The client keeps the time, and ends the session when it has waited enough.
    DoctorProcess process(
        {.run = std::bind_front(&EngineFile::Run, &engine), .timeout = absl::Hours(24)});
    absl::Status failure;
    while (const std::optional<v1::DoctorRequest> request = Next(process)) {
      absl::StatusOr<v1::DoctorReply> reply = failure.ok() ? process.Ask(*request) : failure;
      failure = reply.status();
      if (!reply.ok()) reply.emplace().mutable_failed()->set_error(TerminalText(failure.message()));
      v1::Examined answer;
      answer.set_session(number);
      *answer.mutable_reply() = *std::move(reply);
      // The next controller may give the number to another session.
      const absl::MutexLock lock(mutex_);
      if (!ended_) outbox.Answer(std::move(answer));
    }
  }

  // Empty once the session has ended.
  std::optional<v1::DoctorRequest> Next(DoctorProcess& process) {
    const auto has_news = [this] { return ended_ || request_.has_value(); };
    const absl::MutexLock lock(mutex_, absl::Condition(&has_news));
    process_ = ended_ ? nullptr : &process;
    return ended_ ? std::nullopt : std::exchange(request_, std::nullopt);
  }

  absl::Mutex mutex_;
  std::optional<v1::DoctorRequest> request_ ABSL_GUARDED_BY(mutex_);
  DoctorProcess* process_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> over_ = false;
  std::thread thread_;
};

Examinations::Examinations(const EngineFile& engine, Outbox& outbox)
    : engine_(engine), outbox_(outbox) {}

Examinations::~Examinations() = default;

void Examinations::Obey(const v1::Examine& command, const std::string& host) {
  if (!command.has_request()) return End(command.session());
  std::unique_ptr<Session>& session = sessions_[command.session()];
  if (session == nullptr) session = std::make_unique<Session>(command.session(), engine_, outbox_);
  v1::DoctorRequest request = command.request();
  request.set_host(host);
  session->Ask(std::move(request));
}

void Examinations::EndAll() {
  while (!sessions_.empty()) End(sessions_.begin()->first);
}

void Examinations::End(int64_t session) {
  std::erase_if(ended_, [](const std::unique_ptr<Session>& one) { return one->over(); });
  const auto entry = sessions_.extract(session);
  if (!entry.empty()) ended_.emplace_back(std::move(entry.mapped()))->End();
}

}  // namespace baton::agent
