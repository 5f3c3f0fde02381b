#include "cli/signals.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <utility>

#include "absl/log/check.h"
#include "absl/time/clock.h"

namespace baton::cli {
namespace {

// Carries signal numbers, and 0 to end the watcher.
int signal_pipe[2] = {-1, -1};

void Forward(int number) {
  const int saved = errno;
  const char byte = static_cast<char>(number);
  [[maybe_unused]] const ssize_t written = write(signal_pipe[1], &byte, 1);
  errno = saved;
}

void Install(int number, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  PCHECK(sigaction(number, &action, nullptr) == 0);
}

void Watch(const std::function<void(Request)>& on_request) {
  // Wrappers such as timeout(1) deliver one signal twice, to the process and to its group.
  constexpr absl::Duration kEcho = absl::Milliseconds(100);
  std::optional<absl::Time> first;
  char number = 0;
  while (TEMP_FAILURE_RETRY(read(signal_pipe[0], &number, 1)) == 1 && number != 0) {
    if (!first) {
      first = absl::Now();
      on_request(Request::kStop);
    } else if (number == SIGINT && absl::Now() - *first > kEcho) {
      on_request(Request::kKill);
    }
  }
}

}  // namespace

void CatchSignals() {
  PCHECK(pipe2(signal_pipe, O_CLOEXEC) == 0);
  Install(SIGINT, Forward);
  Install(SIGTERM, Forward);
  Install(SIGPIPE, [](int) {});
  // nohup asks for SIGHUP to stay ignored.
  if (struct sigaction old = {};
      sigaction(SIGHUP, nullptr, &old) == 0 && old.sa_handler != SIG_IGN) {
    Install(SIGHUP, Forward);
  }
}

SignalWatcher::SignalWatcher(std::function<void(Request)> on_request)
    : thread_(Watch, std::move(on_request)) {}

SignalWatcher::~SignalWatcher() {
  Forward(0);
  thread_.join();
}

}  // namespace baton::cli
