#include "base/machine.h"

#include "base/testing.h"

namespace baton {
namespace {

TEST(CpuQuota, IsTheTightestOfTheGroupAndThoseAboveIt) {
  const testing::ScratchDirectory root;
  root.Write("proc/self/cgroup", "0::/pods/mine\n");
  root.Write("sys/fs/cgroup/pods/mine/cpu.max", "max 100000\n");
  EXPECT_EQ(CpuQuota(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  root.Write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(CpuQuota(root.path()), 2.5);

  root.Write("proc/self/cgroup", "3:cpuset:/pods\n2:cpu,cpuacct:/hidden/from/container\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CpuQuota(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
  EXPECT_EQ(CpuQuota(root.path()), 4);
}

TEST(OutOfMemoryKills, AreTheCgroupsOrElseTheMachines) {
  const testing::ScratchDirectory root;
  EXPECT_EQ(OutOfMemoryKills(root.path()), 0);
  root.Write("proc/vmstat", "pgfault 100\noom_kill 9\n");
  root.Write("proc/self/cgroup", "4:memory:/old\n0::/pods/mine\n");
  EXPECT_EQ(OutOfMemoryKills(root.path()), 9);
  root.Write("sys/fs/cgroup/pods/memory.events", "oom 7\noom_kill 3\n");
  root.Write("sys/fs/cgroup/pods/mine/memory.events", "oom 5\noom_kill 2\n");
  EXPECT_EQ(OutOfMemoryKills(root.path()), 2);
  root.Write("sys/fs/cgroup/memory/old/memory.oom_control", "oom_kill_disable 0\noom_kill 1\n");
  EXPECT_EQ(OutOfMemoryKills(root.path()), 1);
}

TEST(UsableMemory, IsTheTightestLimitOrElseTheMachines) {
  const testing::ScratchDirectory root;
  const int64_t physical = UsableMemory(root.path());
  EXPECT_GT(physical, 1 << 28);
  root.Write("proc/self/cgroup", "4:memory:/old\n0::/pods/mine\n");
  root.Write("sys/fs/cgroup/pods/mine/memory.max", "max\n");
  root.Write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(UsableMemory(root.path()), physical);
  root.Write("sys/fs/cgroup/pods/memory.max", "5000000\n");
  EXPECT_EQ(UsableMemory(root.path()), 5'000'000);
  root.Write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "4000000\n");
  EXPECT_EQ(UsableMemory(root.path()), 4'000'000);
}

}  // namespace

}  // namespace baton
