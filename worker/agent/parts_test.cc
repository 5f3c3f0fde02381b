// The parts of a worker that need no controller.

#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

#include "base/child_process.h"
#include "base/testing.h"
#include "worker/agent/awake_clock.h"
#include "worker/agent/devices.h"
#include "worker/agent/engine_file.h"
#include "worker/agent/output_log.h"
#include "worker/agent/vital_signs.h"

namespace baton::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using testing::FailsWith;
using ::testing::IsEmpty;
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

TEST(Spawn, NamesAProgramThatCannotRun) {
  const testing::ScratchDirectory folder;
  const std::string path = folder.Path("missing");
  EXPECT_THAT(Spawn({{path}, {}, {1, 2}}), FailsWith("missing: No such file or directory"));
  EXPECT_THAT(FindEngine(path), FailsWith("missing: No such file or directory"));
  EXPECT_THAT(FindEngine(folder.path()), FailsWith("not a file"));
}

TEST(AwakeClock, LeavesOutAFreeze) {
  std::atomic<int> milliseconds = 5000;
  AwakeClock clock([&] { return absl::Milliseconds(milliseconds.load()); });
  milliseconds += 300;
  EXPECT_EQ(clock.Now(), absl::Milliseconds(300));
  milliseconds += 60'000;
  EXPECT_EQ(clock.Now(), absl::Milliseconds(300) + AwakeClock::kLongestGap);
}

TEST(VitalSigns, AgeSilenceProgressAndSavesSeparately) {
  VitalSigns signs(absl::Seconds(10), [] { return 0; });
  const auto ages_at = [&](int seconds) {
    const v1::RankHeartbeat report = signs.Report(absl::Seconds(seconds));
    return std::vector{report.silent_seconds(), report.stalled_seconds(),
                       report.save_stalled_seconds()};
  };
  const auto record = [&](int seconds, std::string_view heartbeat) {
    signs.Record(ParseProto<v1::Heartbeat>(heartbeat), absl::Seconds(seconds));
  };
  EXPECT_FALSE(signs.Report(absl::Seconds(12)).has_heartbeat());
  EXPECT_THAT(ages_at(12), ElementsAre(2, 2, 2));
  record(13, "progress: 1");
  record(14, "progress: 1 saving_step: 0");
  record(15, "progress: 1 saving_step: 0 waiting: true");
  EXPECT_THAT(ages_at(20), ElementsAre(5, 7, 6));
  record(21, "progress: 1 saving_step: 0 phase: PHASE_EVALUATION");
  EXPECT_THAT(ages_at(22), ElementsAre(1, 1, 8));
  record(23, "progress: 1 saving_step: 0 phase: PHASE_EVALUATION save_progress: 1");
  EXPECT_THAT(ages_at(23), ElementsAre(0, 2, 0));
}

TEST(VitalSigns, BlameMemoryOnlyForAKillThatTheRankDidNotOutlive) {
  int kills = 4;
  VitalSigns signs(absl::ZeroDuration(), [&] { return kills; });
  EXPECT_FALSE(signs.MemoryRanOut());
  ++kills;
  // This one may have been waiting in the socket.
  signs.Record({}, absl::Seconds(1));
  EXPECT_TRUE(signs.MemoryRanOut());
  signs.Record({}, absl::Seconds(2));
  EXPECT_FALSE(signs.MemoryRanOut());
}

// What the engine's script exits with.
absl::StatusOr<int> ExitStatusOf(const EngineFile& engine) {
  ASSIGN_OR_RETURN(const pid_t child, engine.Run({{}, {}, {1, 2}}));
  AwaitEnd(child);
  return WEXITSTATUS(Reap(child));
}

TEST(EngineFile, RunsTheAnnouncedBuildWhateverIsInstalledMeanwhile) {
  const testing::ScratchDirectory folder;
  const auto install = [&](std::string_view name, int status) {
    std::string path = folder.Write(name, absl::StrCat("#!/bin/sh\nexit ", status, "\n"));
    chmod(path.c_str(), 0700);
    return path;
  };
  ASSERT_OK_AND_ASSIGN(const EngineFile engine, EngineFile::Open(install("engine", 1)));
  ASSERT_OK_AND_ASSIGN(const EngineFile copy, EngineFile::Open(install("copy", 1)));
  ASSERT_OK_AND_ASSIGN(const EngineFile newer, EngineFile::Open(install("newer", 2)));
  EXPECT_EQ(engine.build(), copy.build());
  EXPECT_NE(engine.build(), newer.build());

  std::filesystem::rename(folder.Path("newer"), folder.Path("engine"));
  EXPECT_EQ(ExitStatusOf(engine).value(), 1);
  install("copy", 33);
  EXPECT_THAT(ExitStatusOf(copy), FailsWith("was overwritten"));
}

TEST(OutputLog, KeepsWholeLastLinesAsPrintableText) {
  OutputLog log("");
  log.Append(std::string(OutputLog::kLineBytes, '\1'), {});
  log.Append(std::string(300, 'x') + "\ncaf\xc3", {});
  EXPECT_THAT(log.Append("\xa9 \x1b[0m \xc3\r\nend", {}).lines(),
              ElementsAre(R"(café \x1b[0m \xc3)"));
  EXPECT_THAT(log.Finish().lines(), ElementsAre("end"));
  EXPECT_EQ(log.Tail(), std::string(300, 'x') + "\ncafé \\x1b[0m \\xc3\nend\n");
}

TEST(OutputLog, SplitsALongLineBetweenCharacters) {
  const std::string start(OutputLog::kLineBytes - 1, 'x');
  EXPECT_THAT(OutputLog("").Append(start + "éy\n", {}).lines(), ElementsAre(start + "é", "y"));
}

TEST(OutputLog, BoundsItsRateAndSaysHowMuchItDropped) {
  const std::string line = std::string(1024 - OutputLog::kLineOverhead, 'x') + "\n";
  OutputLog log("");
  int passed = 0;
  for (int i = 0; i < 200; ++i) passed += log.Append(line, {}).lines_size();
  EXPECT_EQ(passed, OutputLog::kBurstBytes / 1024);
  EXPECT_THAT(log.Append("short\n", absl::Milliseconds(100)).lines(), IsEmpty());
  EXPECT_THAT(log.Append("calm\n", absl::Seconds(2)).lines(),
              ElementsAre(EndsWith(absl::StrCat(": ", 201 - passed, "]")), "calm"));
  EXPECT_THAT(log.Tail(), EndsWith("short\ncalm\n"));
}

}  // namespace
}  // namespace baton::agent
