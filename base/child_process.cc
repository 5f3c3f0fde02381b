#include "base/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <span>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/token.h"

namespace baton {
namespace {

// The same on every architecture. The C library may be older than the call.
constexpr int kCloseRangeCall = 436;

// All that the child needs, prepared beforehand: between fork and exec, a child of a threaded
// process may not allocate or lock.
struct Plan {
  const char* program;
  std::vector<char*> arguments;
  std::vector<char*> environment;
  // The child's descriptors from 0. The last carries the errno of a failure, and closes on exec.
  std::vector<int> descriptors;
  pid_t parent = getpid();
  int descriptor_limit = sysconf(_SC_OPEN_MAX);
};

[[noreturn]] void FailInChild(int report) {
  const int error = errno;
  [[maybe_unused]] const ssize_t written = write(report, &error, sizeof error);
  _exit(127);
}

[[noreturn]] void BecomeChild(Plan& plan) {
  const std::span<int> descriptors = plan.descriptors;
  const int count = descriptors.size();
  if (setpgid(0, 0) != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) FailInChild(descriptors.back());
  if (getppid() != plan.parent) _exit(127);

  // Out of the way first, since one's number may be another's target.
  for (int& descriptor : descriptors) {
    const int moved = fcntl(descriptor, F_DUPFD, count);
    if (moved < 0) FailInChild(descriptors.back());
    descriptor = moved;
  }
  for (int target = 0; target < count; ++target) dup2(descriptors[target], target);
  const int report = count - 1;
  fcntl(report, F_SETFD, FD_CLOEXEC);
  if (syscall(kCloseRangeCall, count, ~0U, 0) != 0) {
    for (int descriptor = count; descriptor < plan.descriptor_limit; ++descriptor)
      close(descriptor);
  }

  // Ignoring a signal first discards one that came for the parent's group before setpgid.
  for (int number = 1; number < NSIG; ++number) {
    signal(number, SIG_IGN);
    signal(number, SIG_DFL);
  }
  // A request to stop waits until the child has loaded its libraries and can act on it.
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGTERM);
  sigprocmask(SIG_SETMASK, &stops, nullptr);
  execve(plan.program, plan.arguments.data(), plan.environment.data());
  FailInChild(report);
}

std::vector<std::string> MergeEnvironment(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view entry = *next;
    const std::string name(entry.substr(0, entry.find('=')));
    if (name == kTokenVariable || name == kTokenFileVariable || changes.contains(name)) continue;
    entries.emplace_back(entry);
  }
  for (const auto& [name, value] : changes) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

void KeepExitStatuses() {
  struct sigaction action = {};
  if (sigaction(SIGCHLD, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
    signal(SIGCHLD, SIG_DFL);
  }
}

absl::StatusOr<FdPair> MakePipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  return FdPair{OwnedFd(ends[0]), OwnedFd(ends[1])};
}

absl::StatusOr<FdPair> MakeSocketPair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a socket pair");
  }
  return FdPair{OwnedFd(ends[0]), OwnedFd(ends[1])};
}

absl::StatusOr<pid_t> Spawn(const Command& command) {
  const std::string context = absl::StrCat("cannot run ", command.arguments.front());
  ASSIGN_OR_RETURN(FdPair report, MakePipe());
  const OwnedFd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (nothing.get() < 0) return absl::ErrnoToStatus(errno, "cannot open /dev/null");

  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = MergeEnvironment(command.environment);
  const std::string& program = command.program.empty() ? arguments.front() : command.program;
  Plan plan = {program.c_str(), Pointers(arguments), Pointers(environment), {nothing.get()}};
  plan.descriptors.insert(plan.descriptors.end(), command.descriptors.begin(),
                          command.descriptors.end());
  plan.descriptors.push_back(report.child.get());
  KeepExitStatuses();

  // The parent's handlers must not run in the child.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const pid_t child = fork();
  if (child == 0) BecomeChild(plan);
  int error = errno;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (child < 0) return absl::ErrnoToStatus(error, context);

  report.child.Close();
  if (TEMP_FAILURE_RETRY(read(report.parent.get(), &error, sizeof error)) <= 0) return child;
  Reap(child);
  return absl::ErrnoToStatus(error, context);
}

void AwaitEnd(pid_t child) {
  siginfo_t info;
  TEMP_FAILURE_RETRY(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
}

int Reap(pid_t child) {
  kill(-child, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return status;
}

std::string DescribeWaitStatus(int status) {
  if (WIFEXITED(status)) return absl::StrCat("exited with status ", WEXITSTATUS(status));
  return absl::StrCat("was killed by signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)),
                      ")");
}

}  // namespace baton
