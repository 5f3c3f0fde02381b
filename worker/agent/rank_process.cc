#include "worker/agent/rank_process.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "worker/agent/output_log.h"

namespace baton::agent {
namespace {

// Copies `output` to `log` until `ended` closes. The end of `output` itself may never come, if the
// child passed it on to a process outside its group.
void CopyOutput(int output, int ended, OutputLog& log) {
  char buffer[4096];
  const auto copy = [&] {
    const ssize_t count = TEMP_FAILURE_RETRY(read(output, buffer, sizeof buffer));
    if (count > 0) log.Append({buffer, static_cast<size_t>(count)});
    return count;
  };
  pollfd watched[] = {{output, POLLIN, 0}, {ended, POLLIN, 0}};
  while (TEMP_FAILURE_RETRY(poll(watched, 2, -1)) > 0 && watched[1].revents == 0) {
    if (copy() <= 0) return;
  }
  int left = 0;
  ioctl(output, FIONREAD, &left);
  while (left > 0) {
    const ssize_t count = copy();
    left = count > 0 ? left - count : 0;
  }
}

}  // namespace

RankProcess::RankProcess(Command engine, const v1::RankAssignment& assignment, Outbox& outbox)
    : key_{assignment.job_id(), assignment.attempt(), assignment.rank()},
      label_(absl::StrCat("Rank ", assignment.rank(), " of ", assignment.spec().name())),
      outbox_(outbox) {
  *commands_.emplace_back().mutable_assignment() = assignment;
  thread_ = std::thread(&RankProcess::Run, this, std::move(engine));
}

RankProcess::~RankProcess() {
  Kill();
  thread_.join();
}

void RankProcess::Send(const v1::EngineCommand& command) {
  absl::MutexLock lock(mutex_);
  if (kinds_sent_.insert(command.command_case()).second) commands_.push_back(command);
}

void RankProcess::Kill() {
  absl::MutexLock lock(mutex_);
  if (gone_) return;
  kill_requested_ = true;
  if (pid_ != 0) kill(pid_, SIGKILL);
}

bool RankProcess::gone() const {
  absl::MutexLock lock(mutex_);
  return gone_;
}

bool RankProcess::AwaitExit(absl::Time deadline) const {
  return exit_reported_.WaitForNotificationWithDeadline(deadline);
}

void RankProcess::Run(Command engine) {
  absl::StatusOr<v1::RankExit> exit = Supervise(std::move(engine));
  if (!exit.ok()) {
    const std::string reason = PrintableText(exit.status().message());
    exit.emplace().set_description(absl::StrCat("did not start: ", reason));
    absl::MutexLock lock(mutex_);
    gone_ = true;
  }
  LOG(INFO) << label_ << " " << exit->description();
  outbox_.Add(key_, *std::move(exit));
  exit_reported_.Notify();
}

absl::StatusOr<v1::RankExit> RankProcess::Supervise(Command engine) {
  ASSIGN_OR_RETURN(FdPair output, MakePipe());
  ASSIGN_OR_RETURN(FdPair sockets, MakeSocketPair());
  ASSIGN_OR_RETURN(FdPair ended, MakePipe());
  static_assert(kEngineChannelFd == 3);
  engine.descriptors = {output.child.get(), output.child.get(), sockets.child.get()};
  ASSIGN_OR_RETURN(const pid_t pid, Spawn(engine));
  output.child.Close();
  sockets.child.Close();
  LOG(INFO) << label_ << " started as process " << pid;
  {
    absl::MutexLock lock(mutex_);
    pid_ = pid;
    if (kill_requested_) kill(pid, SIGKILL);
  }

  MessageChannel channel(sockets.parent.Release());
  OutputLog log(label_ + ": ");
  std::thread helpers[] = {
      std::thread([&] { WriteCommands(channel); }),
      std::thread([&] { ReadEvents(channel); }),
      std::thread([&] { CopyOutput(output.parent.get(), ended.parent.get(), log); }),
  };
  AwaitEnd(pid);
  bool kill_requested = false;
  {
    absl::MutexLock lock(mutex_);
    gone_ = true;
    kill_requested = kill_requested_;
  }
  const int status = Reap(pid);
  // What the child wrote can still be read after these.
  channel.Shutdown();
  ended.child.Close();
  for (std::thread& helper : helpers) helper.join();

  v1::RankExit exit;
  const bool by_sigkill = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  exit.set_clean(status == 0);
  exit.set_killed(by_sigkill && kill_requested);
  exit.set_description(
      absl::StrCat(DescribeWaitStatus(status),
                   by_sigkill && !kill_requested ? ", by someone else or for lack of memory" : ""));
  exit.set_log_tail(log.Finish());
  return exit;
}

void RankProcess::WriteCommands(MessageChannel& channel) {
  for (v1::EngineCommand command;;) {
    {
      absl::MutexLock lock(mutex_, absl::Condition(this, &RankProcess::HasCommandOrIsGone));
      if (gone_) return;
      command = std::move(commands_.front());
      commands_.pop_front();
    }
    if (!channel.Send(command).ok()) return;
  }
}

void RankProcess::ReadEvents(MessageChannel& channel) {
  for (v1::EngineEvent event; channel.Receive(event);) outbox_.Add(key_, std::exchange(event, {}));
  // After a message that does not parse, the engine must end rather than block on a full socket.
  channel.Shutdown();
}

}  // namespace baton::agent
