#ifndef BATON_CLI_SIGNALS_H_
#define BATON_CLI_SIGNALS_H_

#include <functional>
#include <thread>

namespace baton::cli {

enum class Request {
  // The first SIGINT, SIGTERM or SIGHUP.
  kStop,
  // A SIGINT after that. Only Ctrl-C escalates, because schedulers repeat SIGTERM.
  kKill,
};

// Catches the signals that ask a process to end. It uses handlers, since children would inherit a
// mask. Call it once, before starting anything that must be stopped in order. Requests wait until
// there is a SignalWatcher. It also turns SIGPIPE into a write error.
void CatchSignals();

// Passes on requests, from a thread of its own, while it lives. At most one exists at a time.
class SignalWatcher {
 public:
  explicit SignalWatcher(std::function<void(Request)> on_request);
  ~SignalWatcher();

 private:
  std::thread thread_;
};

}  // namespace baton::cli

#endif  // BATON_CLI_SIGNALS_H_
