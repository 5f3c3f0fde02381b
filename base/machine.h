#ifndef BATON_BASE_MACHINE_H_
#define BATON_BASE_MACHINE_H_

#include <cstdint>
#include <optional>
#include <string>

namespace baton {

std::string HostName();

// The cores that this process can keep busy, by its affinity and its cgroup's quota. At least 1.
int UsableCores();

// Lifts the soft limit on open files, usually 1,024, to the hard one.
void RaiseFileLimit();

// These know cgroups of versions 1 and 2, and read /proc and /sys below `root`.

// The tightest CPU quota on this process's cgroup and those above it, in cores.
std::optional<double> CpuQuota(const std::string& root = "");

// The bytes of physical memory, or the tightest limit of this process's cgroups if that is less.
int64_t UsableMemory(const std::string& root = "");

// How many processes the kernel has killed for lack of memory: in this process's cgroup if that
// keeps a count, or else on the machine.
int64_t OutOfMemoryKills(const std::string& root = "");

}  // namespace baton

#endif  // BATON_BASE_MACHINE_H_
