// Failures of ranks and workers: how they are noticed and named, and what follows.

#include <csignal>

#include "controller/supervisor_fixture.h"

namespace baton::controller {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr char kBrokenPipe[] = "failed { error: 'connection reset' communication: true }";

class RecoveryTest : public SupervisorTest {
 protected:
  v1::SlotStatus Slot(std::string_view worker, int slot) {
    v1::ListWorkersRequest request;
    request.set_worker(worker);
    return supervisor_->ListWorkers(request)->workers(0).slots(slot);
  }
};

TEST_F(RecoveryTest, ACrashIsRecordedAndTheJobRestartsAtOnceInItsOwnSlots) {
  FakeWorker& a = AddWorker("a", 2, v1::DEVICE_CUDA);
  Submit("job", 2);
  Submit("next", 1);
  Train(a, 0, 3);
  Saved(a, 2);
  Beat(a, 0, "heartbeat { last_collective: 'stale' }");
  a.Take();
  Report(a, 1, R"pb(exit {
                      description: "was killed by signal 11"
                      log_tail: "stack"
                      last_heartbeat { phase: PHASE_STEP step: 4 last_collective: "all-to-all" }
                    })pb");
  EXPECT_THAT(a.Take(), ElementsAre("kill 0"));
  Report(a, 0, "exit { killed: true last_heartbeat { last_collective: 'all-reduce' } }");
  EXPECT_THAT(a.Take(), ElementsAre("start 0 in 0", "start 1 in 1"));
  EXPECT_EQ(a.assignment.history_after(), 2);

  Restart();
  const v1::JobError failure = Get().last_failure();
  EXPECT_EQ(Get().state(), v1::JOB_STATE_RECOVERING);
  EXPECT_FALSE(Get().has_error());
  EXPECT_EQ(failure.kind(), v1::FAILURE_KIND_CRASH);
  EXPECT_EQ(absl::StrCat(failure.rank(), " ", failure.node(), " ", failure.device(), " ",
                         failure.step(), " ", failure.attempt(), " ", failure.log_tail()),
            "1 a-node cuda:1 4 1 stack");
  EXPECT_EQ(failure.ranks(0).last_collective(), "all-reduce");
  EXPECT_EQ(failure.ranks(1).last_collective(), "all-to-all");

  Attach(a, {0, 1});
  Train(a, 2, 2);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_RUNNING);
  EXPECT_EQ(Get().restarts(), 1);
  EXPECT_EQ(Get().latest_metrics().step(), 2);
  EXPECT_THAT(StoredSteps(), ElementsAre(1, 2));
  EXPECT_EQ(Get("next").state(), v1::JOB_STATE_PENDING);
}

TEST_F(RecoveryTest, StepsThatNeverArrivedAreAskedForAgain) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Train(a, 0, 1);
  Step(a, 3);
  Saved(a, 3);
  Crash(a, 0, SIGKILL);
  EXPECT_EQ(a.assignment.history_after(), 1);
  Train(a, 3, 3);
  Emit(a, 0, "history { steps { step: 2 } steps { step: 3 } }");
  EXPECT_THAT(StoredSteps(), ElementsAre(1, 2, 3));
  Crash(a, 0, SIGKILL);
  Pass(policy_.restart_backoff);
  EXPECT_EQ(a.assignment.history_after(), 3);
}

TEST_F(RecoveryTest, TheCheckpointsStepGainsALateEvaluation) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Train(a, 0, 2);
  Saved(a, 2);
  Crash(a, 0, SIGKILL);
  Train(a, 2, 2);
  Emit(a, 0, "history { steps { step: 2 validation_loss: 1.5 } }");
  EXPECT_EQ(Get().latest_metrics().validation_loss(), 1.5);
  EXPECT_THAT(StoredSteps(), ElementsAre(1, 2));
}

TEST_F(RecoveryTest, AHangNeedsEveryRankToStallAndNamesTheOneThatIsNotWaiting) {
  FakeWorker& a = AddWorker("a", 2);
  Submit("job", 2, "recovery { step_timeout: 10 load_timeout: 50 }");
  Train(a, 0, 4);
  a.Take();
  constexpr char kStuck[] = R"pb(stalled_seconds: 20
                                 heartbeat {
                                   phase: PHASE_STEP
                                   step: 5
                                   operation: "reading the batch"
                                   collectives: 9
                                 })pb";
  Beat(a, 1, kStuck);
  for (const char* other :
       {"stalled_seconds: 1 heartbeat { phase: PHASE_STEP }",
        "stalled_seconds: 20 heartbeat { phase: PHASE_LOAD }",
        "stalled_seconds: 900 heartbeat { phase: PHASE_SAVE saving_step: 4 }"}) {
    Beat(a, 0, other);
    Sweep();
    EXPECT_THAT(a.Take(), IsEmpty()) << other;
  }
  Beat(a, 0, "stalled_seconds: 11 heartbeat { phase: PHASE_STEP step: 4 waiting: true }");
  Sweep();
  EXPECT_THAT(a.Take(), ElementsAre("kill 0", "kill 1"));
  ReportKilled(a, 0);
  Report(a, 1, "exit { killed: true log_tail: 'last words' }");
  const v1::JobError failure = Get().last_failure();
  EXPECT_EQ(
      failure.message(),
      "hung in step 5 (reading the batch): no rank progressed for 10s (recovery.step_timeout)");
  EXPECT_EQ(failure.kind(), v1::FAILURE_KIND_HANG);
  EXPECT_EQ(failure.rank(), 1);
  EXPECT_EQ(failure.log_tail(), "last words");
}

TEST_F(RecoveryTest, AStuckBackgroundSaveAndAFrozenRankAreHangs) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Beat(a, 0, "save_stalled_seconds: 600 heartbeat { phase: PHASE_STEP saving_step: 3 }");
  Sweep();
  ReportKilled(a, 0);
  EXPECT_THAT(Get().last_failure().message(), HasSubstr("hung writing the checkpoint of step 3"));

  // Before its first heartbeat, a rank has the start-up's time.
  Beat(a, 0, "silent_seconds: 599 stalled_seconds: 599");
  Sweep();
  EXPECT_FALSE(Get().stopping());
  Beat(a, 0, "silent_seconds: 30 heartbeat { phase: PHASE_LOAD operation: 'reading' }");
  Sweep();
  ReportKilled(a, 0);
  EXPECT_EQ(Get().last_failure().message(),
            "baton-engine is frozen: no heartbeat for 30s, in loading (reading)");
}

TEST_F(RecoveryTest, AFrozenWorkerIsLostAfterTheGraceAndCanChangeNothingLater) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  FakeWorker& spare = AddWorker("spare", 1);
  Train(a, 0, 1);
  Beat(a, 0, "heartbeat { phase: PHASE_STEP step: 2 operation: 'forward' }");
  a.frozen = true;
  Pass(kGrace);
  EXPECT_EQ(Get().attempt(), 1);
  Pass(WorkerPool::kHeartbeatPeriod);
  EXPECT_EQ(Get().last_failure().message(),
            "worker a was lost: no contact for 30s; last heard in step 2 (forward)");
  EXPECT_TRUE(absl::IsUnavailable(a.closed.value()));
  EXPECT_THAT(spare.Take(), ElementsAre("start 0 in 0"));

  a.Take();
  Attach(a, {0});
  EXPECT_THAT(a.Take(), ElementsAre("kill 0"));
  Step(a, 2);
  Saved(a, 2);
  EXPECT_THAT(StoredSteps(), ElementsAre(1));
  EXPECT_FALSE(Get().has_last_checkpoint());
  Submit("next", 1);
  ReportKilled(a, 0);
  EXPECT_THAT(a.Take(), ElementsAre("start 0 in 0"));
}

TEST_F(RecoveryTest, ADisconnectedWorkerIsWaitedForUntilAPeerMissesIt) {
  FakeWorker& a = AddWorker("a", 1);
  FakeWorker& b = AddWorker("b", 1);
  Submit("job", 2);
  FakeWorker& spare = AddWorker("spare", 2);
  Detach(b);
  Pass(kGrace / 2);
  EXPECT_FALSE(Get().stopping());
  EXPECT_EQ(supervisor_->Snapshot().away_workers, 1);
  Emit(a, 0, kBrokenPipe);
  Report(a, 0, "exit {}");
  Sweep();
  EXPECT_EQ(Get().last_failure().message(), "worker b was lost: its connection broke");
  EXPECT_EQ(Get().last_failure().kind(), v1::FAILURE_KIND_WORKER_LOST);
  EXPECT_EQ(spare.assignment.attempt(), 2);
}

TEST_F(RecoveryTest, AJobOutOfTouchMovesSoonIfItCanButNotJustAfterARestart) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Detach(a);
  Pass(5 * Watchdog::kShortGrace);
  EXPECT_EQ(Get().attempt(), 1);
  Restart();
  FakeWorker& spare = AddWorker("spare", 1);
  Pass(5 * Watchdog::kShortGrace);
  EXPECT_EQ(Get().attempt(), 1);
  Attach(a, {0});
  Detach(a);
  Pass(Watchdog::kShortGrace);
  EXPECT_EQ(spare.assignment.attempt(), 2);
}

TEST_F(RecoveryTest, RestartsBackOffAndRunOutUnlessACheckpointComesBetween) {
  policy_.quarantine_after = 0;
  Restart();
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1, "recovery { max_restarts: 3 }");
  Submit("next", 1);
  Crash(a, 0, SIGKILL);
  Train(a, 0, 1);
  Saved(a, 1);
  Crash(a, 0, SIGKILL);
  for (const int seconds : {1, 2}) {
    const int attempt = Get().attempt();
    Crash(a, 0, SIGKILL);
    EXPECT_THAT(Get().pending_reason(), HasSubstr("backing off"));
    Pass(absl::Seconds(seconds) - Supervisor::kSweepPeriod);
    EXPECT_EQ(Get().attempt(), attempt);
    Sweep();
    EXPECT_EQ(Get().attempt(), attempt + 1);
  }
  Restart();
  Attach(a, {0});
  Crash(a, 0, SIGKILL);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_FAILED);
  EXPECT_THAT(Get().error().message(), EndsWith("recovery.max_restarts is 3"));
  EXPECT_EQ(Get().restarts(), 4);
}

TEST_F(RecoveryTest, AFaultThatRepeatsAtOneStepIsTriedElsewhereAndThenFailsTheJob) {
  FakeWorker& a = AddWorker("a", 2);
  Submit("job", 1);
  for (const char* start : {"start 0 in 0", "start 0 in 0", "start 0 in 1"}) {
    EXPECT_THAT(a.Take(), ElementsAre(start));
    Train(a, 0, 2);
    Emit(a, 0, "failed { error: 'bad token' }");
    EXPECT_THAT(a.Take(), ElementsAre("kill 0"));
    Report(a, 0, "exit { log_tail: 'trace' }");
    Pass(policy_.restart_backoff);
  }
  EXPECT_THAT(Get().error().message(),
              HasSubstr("bad token\nThe job failed 3 times in a row at step 3"));
  EXPECT_EQ(Get().error().log_tail(), "trace");
  EXPECT_THAT(jobs_->store().Workers().value(), IsEmpty());

  ASSERT_OK(Then(steering().Resume("job", std::nullopt)));
  EXPECT_EQ(Get().state(), v1::JOB_STATE_RUNNING);
  EXPECT_FALSE(Get().has_error());
  EXPECT_EQ(a.assignment.attempt(), 4);
  EXPECT_EQ(supervisor_->Snapshot().jobs_by_state[v1::JOB_STATE_FAILED], 0);
}

TEST_F(RecoveryTest, WhatNoRestartCanMendFailsTheJobAtOnce) {
  FakeWorker& a = AddWorker("a", 1);
  for (const char* flag : {"invalid_input", "permanent", "out_of_memory"}) {
    Submit("job", 1);
    Emit(a, 0, absl::StrCat("failed { error: 'no' ", flag, ": true }"));
    Report(a, 0, "exit {}");
    EXPECT_EQ(Get().error().message(), "no") << flag;
  }
  Submit("job", 1);
  Report(a, 0, "exit { signal: 9 out_of_memory: true }");
  EXPECT_EQ(Get().error().kind(), v1::FAILURE_KIND_OUT_OF_MEMORY);
}

TEST_F(RecoveryTest, ASlotThatKeepsFailingIsQuarantinedForAWhileAndTheJobSaysSo) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  const auto fail_thrice = [&](int from) {
    for (int step = from; step < from + 3; ++step) {
      EXPECT_FALSE(Slot("a", 0).quarantined());
      Train(a, step, step + 1);
      Saved(a, step + 1);
      Crash(a, 0, SIGSEGV);
    }
  };
  fail_thrice(0);
  Restart();
  Attach(a, {});
  Pass(Cluster::kReconnectWait);
  EXPECT_THAT(Get().pending_reason(), EndsWith("; slot 0 of worker a is quarantined"));
  EXPECT_THAT(Slot("a", 0).reason(), HasSubstr("after 3 failures"));
  EXPECT_EQ(supervisor_->Snapshot().slots[v1::DEVICE_CPU].quarantined, 1);
  Pass(policy_.quarantine_time);
  EXPECT_EQ(Get().attempt(), 4);

  fail_thrice(3);
  EXPECT_EQ(Get().attempt(), 6);
  ASSERT_OK(Uncordon("worker: 'a'"));
  EXPECT_EQ(Get().attempt(), 7);
}

TEST_F(RecoveryTest, AJobThatCannotStartAnywhereLeavesNoSlotQuarantined) {
  FakeWorker& a = AddWorker("a", 2);
  Submit("job", 1, "recovery { max_restarts: 7 }");
  for (int attempt = 1; attempt <= 8; ++attempt) {
    ASSERT_EQ(Get().attempt(), attempt);
    EXPECT_EQ(Slot("a", 0).quarantined(), attempt > 3);
    Crash(a, 0, SIGABRT);
    Pass(absl::Seconds(40));
  }
  EXPECT_EQ(Get().state(), v1::JOB_STATE_FAILED);
  EXPECT_EQ(supervisor_->Snapshot().slots[v1::DEVICE_CPU].free, 2);
}

TEST_F(RecoveryTest, ASignalToTheRanksAloneIsAnEvictionAndCountsForNothing) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1, "recovery { max_restarts: 0 }");
  Finish(a, 0, /*stopped=*/true);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_PENDING);
  Pass(LiveJob::kSignalWait);
  // Too early for the engine to catch it.
  Crash(a, 0, SIGTERM);
  Leave(a);
  FakeWorker& b = AddWorker("b", 1);
  Pass(LiveJob::kSignalWait);
  EXPECT_EQ(b.assignment.attempt(), 3);
  EXPECT_EQ(Get().restarts(), 0);
  EXPECT_EQ(Events(v1::EVENT_KIND_EVICTED).size(), 2);
}

TEST_F(RecoveryTest, OnAPrivateClusterASignalEndsTheJob) {
  policy_.private_cluster = true;
  Restart();
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Finish(a, 0, /*stopped=*/true);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_CANCELLED);
}

TEST_F(RecoveryTest, ARankThatCannotBeKilledIsLeftBehindInItsSlot) {
  FakeWorker& a = AddWorker("a", 3);
  Submit("job", 2);
  Crash(a, 1, SIGKILL);
  a.Take();
  Pass(Attempt::kKillWait);
  EXPECT_THAT(a.Take(), ElementsAre("start 0 in 1", "start 1 in 2"));
}

TEST_F(RecoveryTest, TheEventsOfALargeJobsRanksDoNotRewriteItsRecord) {
  FakeWorker& a = AddWorker("a", 600);
  Submit("job", 600);
  // Starts go out in portions.
  EXPECT_LT(a.commands.size(), 600);
  Pass(absl::Seconds(3));
  EXPECT_EQ(a.commands.size(), 600);
  const LiveJob& job = *jobs_->Find("job");
  for (const char* text :
       {"output { lines: 'x' }", "engine { finished {} }", "exit { clean: true }"}) {
    v1::AttachRequest message;
    v1::RankEvent& event = *message.mutable_events()->add_events();
    event = testing::ParseProto<v1::RankEvent>(text);
    event.set_sequence(++a.sequence);
    *event.mutable_id() = IdOf(job.Key(7));
    supervisor_->Receive(a.hello.worker_id(), &a, message);
    EXPECT_FALSE(job.Unsaved().whole) << text;
    EXPECT_THAT(supervisor_->Advance(), IsEmpty()) << text;
  }
}

}  // namespace
}  // namespace baton::controller
