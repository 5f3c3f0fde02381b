#ifndef BATON_WORKER_AGENT_DOCTOR_PROCESS_H_
#define BATON_WORKER_AGENT_DOCTOR_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/child_process.h"
#include "base/message_channel.h"
#include "baton/v1/doctor.pb.h"

namespace baton::agent {

struct DoctorSettings {
  // As Spawn, but it puts the program before the arguments.
  std::function<absl::StatusOr<pid_t>(Command)> run = nullptr;
  // For each reply.
  absl::Duration timeout;
  // Whether what the engine prints goes to standard error.
  bool verbose = false;
};

// A `baton-engine --doctor` child, which is killed with this object. For the thread that made it.
class DoctorProcess {
 public:
  // A failure to start is reported by Receive.
  explicit DoctorProcess(const DoctorSettings& settings);
  ~DoctorProcess();

  void Send(const v1::DoctorRequest& request);
  // Internal if the task failed, DeadlineExceeded if the child hangs, Unimplemented if it does not
  // know --doctor, and Unavailable if it ended in any other way. Ask nothing more after an error.
  absl::StatusOr<v1::DoctorReply> Receive();
  absl::StatusOr<v1::DoctorReply> Ask(const v1::DoctorRequest& request) {
    Send(request);
    return Receive();
  }

  // Makes a Receive return. Any thread may call it.
  void Kill();

  // The index of one whose Receive need not wait. Each has been sent a request.
  static absl::StatusOr<size_t> AwaitAny(std::span<DoctorProcess* const> processes);

 private:
  absl::Status Start();
  // Kills the child, and returns its wait status unless it is stuck in the kernel.
  std::optional<int> Stop();
  std::string LastWords() const;

  const DoctorSettings settings_;
  absl::Status started_;
  // Keeps Kill from signalling an id that has been given up.
  absl::Mutex reaping_;
  pid_t child_ = 0;
  OwnedFd output_;
  // Owned by the channel.
  int socket_ = -1;
  std::unique_ptr<MessageChannel> channel_;
  absl::Time deadline_;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_DOCTOR_PROCESS_H_
