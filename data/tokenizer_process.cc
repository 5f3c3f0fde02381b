#include "data/tokenizer_process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/child_process.h"
#include "base/status_macros.h"

namespace baton::data {
namespace {

constexpr char kHelperSource[] =
#include "data/tokenizer_helper.inc"
    ;

// The commands to try, in order.
std::vector<std::vector<std::string>> Pythons() {
  if (const char* chosen = getenv("BATON_PYTHON"); chosen != nullptr && *chosen != '\0') {
    return {{chosen}};
  }
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path folder = fs::read_symlink("/proc/self/exe", error).parent_path();
  const fs::path own = error ? fs::path() : fs::canonical(folder / "baton-python", error);
  if (error) return {{"python3"}};
  // -I keeps the user's packages from hiding the pinned ones.
  return {{own, "-I"}, {"python3"}};
}

// In a process group of its own, so that Ctrl-C reaches only the parent. Unlike a child of Spawn,
// it outlives the calling thread.
absl::StatusOr<pid_t> SpawnHelper(std::vector<std::string>& command, int input) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  KeepExitStatuses();
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot run it");
  return child;
}

}  // namespace

absl::StatusOr<std::unique_ptr<TokenizerProcess>> TokenizerProcess::Start() {
  std::vector<std::string> failures;
  for (const std::vector<std::string>& python : Pythons()) {
    absl::StatusOr<std::unique_ptr<TokenizerProcess>> process = StartWith(python);
    if (process.ok()) return process;
    failures.push_back(absl::StrCat(python.front(), ": ", process.status().message()));
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "a tokenizer.json needs a Python with Hugging Face's tokenizers library (",
      absl::StrJoin(failures, "; "),
      "). Run `python3 -m pip install tokenizers`, or set BATON_PYTHON to a Python that has it"));
}

absl::StatusOr<std::unique_ptr<TokenizerProcess>> TokenizerProcess::StartWith(
    std::vector<std::string> command) {
  ASSIGN_OR_RETURN(FdPair ends, MakeSocketPair());
  auto process = absl::WrapUnique(new TokenizerProcess(ends.parent.Release()));
  command.insert(command.end(), {"-c", kHelperSource});
  ASSIGN_OR_RETURN(process->child_, SpawnHelper(command, ends.child.get()));
  ends.child.Close();
  RETURN_IF_ERROR(process->Call({"start"}).status());
  return process;
}

TokenizerProcess::~TokenizerProcess() { Reap(); }

absl::StatusOr<std::vector<std::string>> TokenizerProcess::Call(
    absl::Span<const std::string_view> request) {
  std::vector<uint32_t> sizes = {static_cast<uint32_t>(request.size())};
  for (const std::string_view part : request) {
    if (part.size() > std::numeric_limits<uint32_t>::max()) {
      return absl::InvalidArgumentError("the tokenizer cannot take 4 GiB of text in one piece");
    }
    sizes.push_back(part.size());
  }
  const std::string_view header(reinterpret_cast<const char*>(sizes.data()), 4 * sizes.size());
  uint32_t count = 0;
  bool alive = Send(header) && Send(absl::StrJoin(request, "")) && Receive(&count, 4) && count > 0;
  sizes.resize(count);
  alive = alive && Receive(sizes.data(), 4 * sizes.size());
  std::vector<std::string> reply(count);
  for (size_t i = 0; alive && i < count; ++i) {
    reply[i].resize(sizes[i]);
    alive = Receive(reply[i].data(), sizes[i]);
  }
  if (!alive) return absl::UnavailableError(absl::StrCat("the tokenizer's process ", Reap()));
  if (reply.front() != "ok") return absl::InvalidArgumentError(reply.back());
  reply.erase(reply.begin());
  return reply;
}

bool TokenizerProcess::Send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent =
        TEMP_FAILURE_RETRY(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

bool TokenizerProcess::Receive(void* destination, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        recv(socket_.get(), static_cast<char*>(destination) + done, size - done, 0));
    if (got <= 0) return false;
    done += got;
  }
  return true;
}

std::string TokenizerProcess::Reap() {
  const pid_t child = std::exchange(child_, 0);
  return child == 0 ? "has ended" : DescribeWaitStatus(baton::Reap(child));
}

}  // namespace baton::data
