#ifndef BATON_BASE_CHILD_PROCESS_H_
#define BATON_BASE_CHILD_PROCESS_H_

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/owned_fd.h"

namespace baton {

// The two ends of a pipe, in which the child writes, or of a socket pair.
struct FdPair {
  OwnedFd parent;
  OwnedFd child;
};

absl::StatusOr<FdPair> MakePipe();
absl::StatusOr<FdPair> MakeSocketPair();

struct Command {
  // The first is the program's path.
  std::vector<std::string> arguments;
  // Laid over this process's environment, from which Baton's token is left out.
  std::map<std::string, std::string> environment;
  // What the child gets as descriptors 1, 2 and so on. It reads /dev/null, and inherits no others.
  std::vector<int> descriptors;
  // Another path to the program, if the first argument should only name it.
  std::string program = {};
};

// Starts a child with default signal handling, as the leader of a new process group, which keeps a
// terminal's Ctrl-C from it. The kernel kills the child when the calling *thread* ends, so that
// thread must be the one to wait for it.
absl::StatusOr<pid_t> Spawn(const Command& command);

// With SIGCHLD ignored, which a process can inherit, the kernel would discard exit statuses.
// Spawn calls this itself.
void KeepExitStatuses();

// Blocks until the child has ended, but leaves it to Reap: until then its id cannot be reused, and
// is safe to signal.
void AwaitEnd(pid_t child);

// Kills what is left of the child's process group, and returns the child's wait status.
int Reap(pid_t child);

// "exited with status 3", or "was killed by signal 11 (Segmentation fault)".
std::string DescribeWaitStatus(int status);

}  // namespace baton

#endif  // BATON_BASE_CHILD_PROCESS_H_
