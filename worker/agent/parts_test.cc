// The parts of a worker that need no controller.

#include <cstdlib>
#include <string>
#include <tuple>

#include "base/testing.h"
#include "worker/agent/child_process.h"
#include "worker/agent/cores.h"
#include "worker/agent/devices.h"
#include "worker/agent/outbox.h"
#include "worker/agent/output_log.h"

namespace baton::agent {
namespace {

using testing::FailsWith;
using testing::ParseProto;

auto Fields(const absl::StatusOr<SlotPlan>& plan) {
  return std::tuple(plan.value().device, plan->slots, plan->threads, plan->oversubscribed);
}

TEST(PlanSlots, SharesOutGpusAndCores) {
  unsetenv("OMP_NUM_THREADS");
  const auto none = ParseProto<v1::DeviceReport>("no_gpu_reason: 'no driver'");
  ASSERT_OK_AND_ASSIGN(const v1::DeviceReport two, RunProbe("worker/agent/fake_engine"));
  constexpr v1::Device kAuto = v1::DEVICE_AUTO, kCpu = v1::DEVICE_CPU, kCuda = v1::DEVICE_CUDA;
  EXPECT_EQ(Fields(PlanSlots(kAuto, 0, 0, none, 8)), std::tuple(kCpu, 1, 8, false));
  EXPECT_EQ(Fields(PlanSlots(kAuto, 0, 0, two, 9)), std::tuple(kCuda, 2, 4, false));
  EXPECT_EQ(Fields(PlanSlots(kCpu, 4, 0, two, 2)), std::tuple(kCpu, 4, 1, true));
  EXPECT_THAT(PlanSlots(kAuto, 3, 0, two, 8), FailsWith("NCCL refuses two ranks on one"));
  EXPECT_THAT(PlanSlots(kCuda, 0, 0, none, 8), FailsWith("no driver"));

  setenv("OMP_NUM_THREADS", "3,1", 1);
  EXPECT_EQ(Fields(PlanSlots(kCpu, 2, 0, none, 4)), std::tuple(kCpu, 2, 3, true));
  EXPECT_EQ(Fields(PlanSlots(kCpu, 2, 1, none, 4)), std::tuple(kCpu, 2, 1, false));
  setenv("OMP_NUM_THREADS", "many", 1);
  EXPECT_THAT(PlanSlots(kCpu, 2, 0, none, 4), FailsWith("OMP_NUM_THREADS is \"many\""));
  unsetenv("OMP_NUM_THREADS");
}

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

TEST(Spawn, NamesAProgramThatCannotRun) {
  const testing::ScratchDirectory folder;
  const std::string path = folder.Path("missing");
  EXPECT_THAT(Spawn({{path}, {}, {1, 2}}), FailsWith("missing: No such file or directory"));
  EXPECT_THAT(FindEngine(path), FailsWith("missing: No such file or directory"));
  EXPECT_THAT(FindEngine(folder.path()), FailsWith("not a file"));
}

TEST(OutputLog, KeepsWholeLastLinesAsPrintableText) {
  OutputLog log("");
  log.Append(std::string(OutputLog::kTailBytes, 'x'));
  log.Append("\ncaf\xc3");
  log.Append("\xa9 \x1b[0m \xc3\n");
  EXPECT_EQ(log.Finish(), "café ?[0m ?\n");
}

TEST(Outbox, RepeatsWhatWasNotAcknowledgedAndKeepsOnlyTheNewestExpertLoad) {
  const RankKey rank = {"job", 1, 0};
  const auto step = ParseProto<v1::EngineEvent>("step { expert_load { tokens: 1 } }");
  Outbox outbox;
  EXPECT_TRUE(outbox.Hold(rank, 5));
  EXPECT_FALSE(outbox.Hold(rank, 5));
  for (int i = 0; i < 3; ++i) outbox.Add(rank, step);
  outbox.Add(rank, v1::RankExit());
  v1::Hello hello;
  outbox.OpenStream(hello);
  EXPECT_EQ(outbox.Next()->events().events_size(), 4);
  outbox.Acknowledge(1);
  outbox.CloseStream();
  EXPECT_FALSE(outbox.Next().has_value());

  hello.Clear();
  outbox.OpenStream(hello);
  EXPECT_EQ(hello.ranks(0).slot(), 5);
  outbox.Leave();
  EXPECT_TRUE(outbox.Next()->has_leaving());
  const v1::RankEvents again = outbox.Next()->events();
  ASSERT_EQ(again.events_size(), 3);
  EXPECT_EQ(again.events(0).sequence(), 2);
  EXPECT_EQ(again.events(0).engine().step().expert_load_size(), 0);
  EXPECT_EQ(again.events(1).engine().step().expert_load_size(), 1);
  outbox.Acknowledge(4);
  EXPECT_FALSE(outbox.HoldsRanks());
}

}  // namespace
}  // namespace baton::agent
