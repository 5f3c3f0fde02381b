#include "worker/agent/rank_process.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/machine.h"
#include "base/status_macros.h"
#include "base/terminal_text.h"

namespace baton::agent {

RankProcess::RankProcess(Context& context, const v1::RankAssignment& assignment)
    : key_{assignment.job_id(), assignment.attempt(), assignment.rank()},
      label_(
          absl::StrCat("Rank ", assignment.rank(), " of ", TerminalLine(assignment.spec().name()))),
      context_(context),
      signs_(context.clock.Now(), [] { return OutOfMemoryKills(); }) {
  *commands_.emplace_back().mutable_assignment() = assignment;
  thread_ = std::thread(&RankProcess::Run, this);
}

RankProcess::~RankProcess() {
  Kill();
  thread_.join();
}

void RankProcess::Send(const v1::EngineCommand& command) {
  absl::MutexLock lock(mutex_);
  const int64_t request =
      command.has_profile() ? command.profile().request() : command.save().request();
  const auto [newest, is_first] = passed_on_.emplace(command.command_case(), request);
  if (!is_first && request <= newest->second) return;
  newest->second = request;
  commands_.push_back(command);
}

void RankProcess::Kill() {
  absl::MutexLock lock(mutex_);
  if (gone_) return;
  kill_requested_ = true;
  if (pid_ != 0) kill(pid_, SIGKILL);
}

std::optional<v1::RankHeartbeat> RankProcess::Heartbeat() const {
  absl::MutexLock lock(mutex_);
  if (gone_) return std::nullopt;
  v1::RankHeartbeat heartbeat = signs_.Report(context_.clock.Now());
  *heartbeat.mutable_id() = IdOf(key_);
  return heartbeat;
}

bool RankProcess::gone() const {
  absl::MutexLock lock(mutex_);
  return gone_;
}

bool RankProcess::AwaitExit(absl::Time deadline) const {
  return exit_reported_.WaitForNotificationWithDeadline(deadline);
}

void RankProcess::Run() {
  absl::StatusOr<v1::RankExit> exit = Supervise();
  if (!exit.ok()) {
    const std::string reason = TerminalText(exit.status().message());
    exit.emplace().set_description(absl::StrCat("did not start: ", reason));
    absl::MutexLock lock(mutex_);
    gone_ = true;
  }
  LOG(INFO) << label_ << " " << exit->description();
  context_.outbox.Add(key_, *std::move(exit));
  exit_reported_.Notify();
}

absl::StatusOr<v1::RankExit> RankProcess::Supervise() {
  ASSIGN_OR_RETURN(FdPair output, MakePipe());
  ASSIGN_OR_RETURN(FdPair sockets, MakeSocketPair());
  ASSIGN_OR_RETURN(FdPair ended, MakePipe());
  static_assert(kEngineChannelFd == 3);
  Command command;
  command.environment = context_.environment;
  command.descriptors = {output.child.get(), output.child.get(), sockets.child.get()};
  ASSIGN_OR_RETURN(const pid_t pid, context_.engine.Run(std::move(command)));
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
  {
    absl::MutexLock lock(mutex_);
    gone_ = true;
  }
  const int status = Reap(pid);
  // What the child wrote can still be read after these.
  channel.Shutdown();
  ended.child.Close();
  for (std::thread& helper : helpers) helper.join();

  context_.outbox.Add(key_, log.Finish());
  v1::RankExit exit = DescribeExit(status);
  exit.set_log_tail(log.Tail());
  return exit;
}

v1::RankExit RankProcess::DescribeExit(int wait_status) const {
  absl::MutexLock lock(mutex_);
  v1::RankExit exit;
  exit.set_clean(wait_status == 0);
  exit.set_description(DescribeWaitStatus(wait_status));
  if (WIFSIGNALED(wait_status)) exit.set_signal(WTERMSIG(wait_status));
  if (const auto& newest = signs_.newest()) *exit.mutable_last_heartbeat() = *newest;
  if (exit.signal() != SIGKILL) return exit;
  exit.set_out_of_memory(!kill_requested_ && signs_.MemoryRanOut());
  exit.set_killed(kill_requested_);
  if (!kill_requested_) {
    absl::StrAppend(exit.mutable_description(),
                    exit.out_of_memory() ? ", for lack of memory" : ", by someone else");
  }
  return exit;
}

// Until `ended` closes. The end of `output` itself may never come, if the child passed it on to a
// process outside its group.
void RankProcess::CopyOutput(int output, int ended, OutputLog& log) {
  constexpr int kQuietMilliseconds = 1000;
  char buffer[16 << 10];
  const auto append = [&](size_t count) {
    context_.outbox.Add(key_, log.Append({buffer, count}, context_.clock.Now()));
  };
  const auto copy = [&] {
    const ssize_t count = TEMP_FAILURE_RETRY(read(output, buffer, sizeof buffer));
    if (count > 0) append(count);
    return count;
  };
  pollfd watched[] = {{output, POLLIN, 0}, {ended, POLLIN, 0}};
  while (TEMP_FAILURE_RETRY(poll(watched, 2, kQuietMilliseconds)) >= 0 && watched[1].revents == 0) {
    if (watched[0].revents == 0) {
      append(0);
    } else if (copy() <= 0) {
      return;
    }
  }
  int left = 0;
  ioctl(output, FIONREAD, &left);
  while (left > 0) {
    const ssize_t count = copy();
    left = count > 0 ? left - count : 0;
  }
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
  for (v1::EngineEvent event; channel.Receive(event);) {
    if (event.has_heartbeat()) {
      absl::MutexLock lock(mutex_);
      signs_.Record(event.heartbeat(), context_.clock.Now());
    } else {
      context_.outbox.Add(key_, std::exchange(event, {}));
    }
  }
  // After a message that does not parse, the engine must end rather than block on a full socket.
  channel.Shutdown();
}

}  // namespace baton::agent
