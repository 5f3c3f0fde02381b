#ifndef BATON_WORKER_AGENT_CORES_H_
#define BATON_WORKER_AGENT_CORES_H_

#include <optional>
#include <string>

namespace baton::agent {

// The cores that this process can keep busy, by its affinity and its cgroup's quota. At least 1.
int UsableCores();

// The tightest CPU quota on this process's cgroup (version 1 or 2) and those above it, in cores.
// /proc and /sys are read below `root`.
std::optional<double> CpuQuota(const std::string& root = "");

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_CORES_H_
