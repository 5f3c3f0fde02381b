#include "benchmarks/scale/controller_process.h"

#include <fcntl.h>
#include <sched.h>

#include <ctime>
#include <fstream>
#include <sstream>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "base/child_process.h"
#include "base/owned_fd.h"
#include "base/status_macros.h"

namespace baton::scale {
namespace {

// The child inherits this thread's affinity. Afterwards the thread keeps off the child's core, if
// there is another.
absl::StatusOr<pid_t> SpawnOnOneCore(const Command& command) {
  cpu_set_t others;
  cpu_set_t one;
  sched_getaffinity(0, sizeof others, &others);
  CPU_ZERO(&one);
  const int core = sched_getcpu();
  CPU_SET(core, &one);
  if (CPU_COUNT(&others) > 1) CPU_CLR(core, &others);
  sched_setaffinity(0, sizeof one, &one);
  absl::StatusOr<pid_t> child = Spawn(command);
  sched_setaffinity(0, sizeof others, &others);
  return child;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ControllerProcess>> ControllerProcess::Start(
    const std::string& baton, const std::string& folder, const std::vector<std::string>& options) {
  const std::string log_path = folder + "/controller.log";
  const OwnedFd log(open(log_path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  ASSIGN_OR_RETURN(FdPair output, MakePipe());
  Command command;
  command.arguments = {baton, "controller", "--listen", "0", "--state-dir", folder + "/state"};
  command.arguments.insert(command.arguments.end(), options.begin(), options.end());
  command.descriptors = {output.child.get(), log.get()};
  ASSIGN_OR_RETURN(const pid_t pid, SpawnOnOneCore(command));
  output.child.Close();

  auto process = absl::WrapUnique(new ControllerProcess(pid));
  // "Controller listening on ADDRESS".
  std::string line;
  for (char next = 0; read(output.parent.get(), &next, 1) == 1 && next != '\n';) line += next;
  if (line.empty()) {
    std::ostringstream reason;
    reason << std::ifstream(log_path).rdbuf();
    return absl::InternalError(absl::StrCat("the controller did not start: ", reason.str()));
  }
  process->address_ = line.substr(line.rfind(' ') + 1);
  return process;
}

ControllerProcess::~ControllerProcess() { Reap(pid_); }

double ControllerProcess::CpuSeconds() const {
  clockid_t clock = 0;
  timespec used = {};
  if (clock_getcpuclockid(pid_, &clock) == 0) clock_gettime(clock, &used);
  return used.tv_sec + used.tv_nsec * 1e-9;
}

int64_t ControllerProcess::PeakResidentBytes() const {
  std::ifstream status(absl::StrCat("/proc/", pid_, "/status"));
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes << 10;
}

}  // namespace baton::scale
