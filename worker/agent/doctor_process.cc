#include "worker/agent/doctor_process.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"

namespace baton::agent {
namespace {

absl::Status NoAnswer(absl::Duration timeout) {
  return absl::DeadlineExceededError(
      absl::StrCat("baton-engine gave no answer within ", absl::FormatDuration(timeout)));
}

// Leaves the child to be reaped.
bool EndsSoon(pid_t child) {
  const absl::Time deadline = absl::Now() + absl::Seconds(10);
  do {
    siginfo_t info = {};
    if (waitid(P_PID, child, &info, WEXITED | WNOWAIT | WNOHANG) == 0 && info.si_pid != 0) {
      return true;
    }
    absl::SleepFor(absl::Milliseconds(2));
  } while (absl::Now() < deadline);
  return false;
}

}  // namespace

DoctorProcess::DoctorProcess(const DoctorSettings& settings) : settings_(settings) {
  started_ = Start();
}

DoctorProcess::~DoctorProcess() { Stop(); }

absl::Status DoctorProcess::Start() {
  // Unlike a pipe, it needs no reader to keep the child going.
  output_ = OwnedFd(memfd_create("baton-engine output", MFD_CLOEXEC));
  if (output_.get() < 0) return absl::ErrnoToStatus(errno, "cannot make a file in memory");
  ASSIGN_OR_RETURN(FdPair sockets, MakeSocketPair());
  const int output = settings_.verbose ? STDERR_FILENO : output_.get();
  static_assert(kEngineChannelFd == 3);
  ASSIGN_OR_RETURN(child_, settings_.run({.arguments = {"--doctor"},
                                          .environment = {},
                                          .descriptors = {output, output, sockets.child.get()}}));
  socket_ = sockets.parent.Release();
  // For a child that hangs in the middle of a reply.
  const timeval limit = absl::ToTimeval(settings_.timeout);
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  channel_ = std::make_unique<MessageChannel>(socket_);
  return absl::OkStatus();
}

void DoctorProcess::Kill() {
  const absl::MutexLock lock(reaping_);
  if (child_ == 0) return;
  kill(-child_, SIGKILL);
  // A child that is stuck in the kernel keeps its end open.
  shutdown(socket_, SHUT_RDWR);
}

std::optional<int> DoctorProcess::Stop() {
  Kill();
  const pid_t child = [this] {
    const absl::MutexLock lock(reaping_);
    return std::exchange(child_, 0);
  }();
  if (child == 0) return std::nullopt;
  // Not even SIGKILL ends a process that waits in a hung driver.
  return EndsSoon(child) ? std::optional(Reap(child)) : std::nullopt;
}

std::string DoctorProcess::LastWords() const {
  constexpr off_t kMost = 400;
  std::string tail(kMost, '\0');
  const off_t start = std::max<off_t>(0, lseek(output_.get(), 0, SEEK_END) - kMost);
  tail.resize(std::max<ssize_t>(0, pread(output_.get(), tail.data(), tail.size(), start)));
  absl::StripTrailingAsciiWhitespace(&tail);
  return tail.substr(tail.rfind('\n') + 1);
}

void DoctorProcess::Send(const v1::DoctorRequest& request) {
  deadline_ = absl::Now() + settings_.timeout;
  // If the child has gone, Receive finds out how.
  if (started_.ok()) channel_->Send(request).IgnoreError();
}

absl::StatusOr<size_t> DoctorProcess::AwaitAny(std::span<DoctorProcess* const> processes) {
  std::vector<pollfd> sockets;
  for (const DoctorProcess* process : processes) {
    if (!process->started_.ok()) return sockets.size();
    sockets.push_back({.fd = process->socket_, .events = POLLIN, .revents = 0});
  }
  const DoctorProcess& last = *processes.back();
  const auto milliseconds_left = [&] {
    return std::max<int>(0, absl::ToInt64Milliseconds(last.deadline_ - absl::Now()));
  };
  TEMP_FAILURE_RETRY(poll(sockets.data(), sockets.size(), milliseconds_left()));
  const auto ready = std::ranges::find_if(sockets, [](pollfd one) { return one.revents != 0; });
  if (ready == sockets.end()) return NoAnswer(last.settings_.timeout);
  return ready - sockets.begin();
}

absl::StatusOr<v1::DoctorReply> DoctorProcess::Receive() {
  if (!started_.ok()) return absl::UnavailableError(started_.message());
  DoctorProcess* const self = this;
  RETURN_IF_ERROR(AwaitAny({&self, 1}).status());
  if (v1::DoctorReply reply; channel_->Receive(reply)) {
    if (reply.has_failed()) return absl::InternalError(reply.failed().error());
    return reply;
  }
  // Its channel may close a moment before it exits.
  const std::optional<int> status = EndsSoon(child_) ? Stop() : std::nullopt;
  if (!status)
    return absl::DeadlineExceededError("baton-engine stopped answering, but did not end");
  constexpr int kUsageError = 2;
  if (WIFEXITED(*status) && WEXITSTATUS(*status) == kUsageError) {
    return absl::UnimplementedError("baton-engine does not know --doctor");
  }
  const std::string words = LastWords();
  return absl::UnavailableError(
      absl::StrCat("baton-engine ", DescribeWaitStatus(*status), words.empty() ? "" : ": ", words));
}

}  // namespace baton::agent
