#include "worker/agent/cores.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_split.h"

namespace baton::agent {
namespace {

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

}  // namespace

std::optional<double> CpuQuota(const std::string& root) {
  std::optional<double> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "number:controllers:path", with no controllers in version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && !absl::c_linear_search(controllers, "cpu")) continue;
    const std::string mount = root + (fields[1].empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A container may see its own group at the mount point, under a path that does not exist.
    for (std::filesystem::path group = fields[2];; group = group.parent_path()) {
      if (const std::optional<double> quota = QuotaOf(mount + group.string())) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (!group.has_relative_path()) break;
    }
  }
  return tightest;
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

}  // namespace baton::agent
