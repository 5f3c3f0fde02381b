#include "base/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace baton {
namespace {

// The folders of this process's cgroup and of those above it, innermost first. A container may see
// its own group at the mount point, under a path that does not exist.
std::vector<std::string> CgroupFolders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "number:controllers:path", with no controllers in version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && !absl::c_linear_search(controllers, controller)) continue;
    const std::string mount =
        absl::StrCat(root, "/sys/fs/cgroup", fields[1].empty() ? "" : "/" + controller);
    for (std::filesystem::path group = fields[2];; group = group.parent_path()) {
      folders.push_back(mount + group.string());
      if (!group.has_relative_path()) break;
    }
  }
  return folders;
}

std::optional<double> QuotaOf(const std::string& folder) {
  double quota = 0;
  double period = 0;
  // Without a limit, version 2 writes "max" and version 1 writes -1.
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

std::optional<int64_t> KillsIn(const std::string& file) {
  std::ifstream counters(file);
  std::string name;
  for (int64_t count = 0; counters >> name >> count;) {
    if (name == "oom_kill") return count;
  }
  return std::nullopt;
}

}  // namespace

std::string HostName() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  return host;
}

int UsableCores() {
  cpu_set_t allowed;
  int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                  ? CPU_COUNT(&allowed)
                  : static_cast<int>(std::thread::hardware_concurrency());
  // Rounded down, because a throttled thread stalls all that wait for it.
  if (const std::optional<double> quota = CpuQuota()) cores = std::min<double>(cores, *quota);
  return std::max(cores, 1);
}

void RaiseFileLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::optional<double> CpuQuota(const std::string& root) {
  std::optional<double> tightest;
  for (const std::string& folder : CgroupFolders(root, "cpu")) {
    if (const std::optional<double> quota = QuotaOf(folder)) {
      tightest = std::min(*quota, tightest.value_or(*quota));
    }
  }
  return tightest;
}

int64_t UsableMemory(const std::string& root) {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const std::string& folder : CgroupFolders(root, "memory")) {
    // Without a limit, version 2 writes "max" and version 1 a huge number.
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(folder + file) >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

int64_t OutOfMemoryKills(const std::string& root) {
  for (const std::string& folder : CgroupFolders(root, "memory")) {
    for (const char* file : {"/memory.events", "/memory.oom_control"}) {
      if (const std::optional<int64_t> kills = KillsIn(folder + file)) return *kills;
    }
  }
  return KillsIn(root + "/proc/vmstat").value_or(0);
}

}  // namespace baton
