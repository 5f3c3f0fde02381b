// Jobs while the controller restarts, its disk fails, or workers come and go.

#include "controller/supervisor_fixture.h"

namespace baton::controller {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST_F(SupervisorTest, ARestartedControllerGoesOnAndIgnoresRepeats) {
  FakeWorker& a = AddWorker("a", 2);
  Submit("job", 2);
  std::vector<v1::AttachRequest> sent = {Emit(a, 0, "rendezvous { port: 77 }")};
  sent.push_back(Emit(a, 0, "started {}"));
  sent.push_back(Emit(a, 0, "notice { text: 'once' }"));
  for (int step : {1, 2, 3}) sent.push_back(Step(a, step));
  a.Take();

  Restart();
  EXPECT_EQ(Get().step(), 3);
  Attach(a, {0, 1});
  EXPECT_THAT(a.Take(), ElementsAre("send 1 to 77"));
  for (const v1::AttachRequest& message : sent) {
    Tell(a, message);
    EXPECT_EQ(Get().step(), 3);
  }
  Step(a, 4);
  Pass(2 * kGrace);
  Finish(a, 0);
  Finish(a, 1);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(Get().notices_size(), 1);
  EXPECT_THAT(StoredSteps(), ElementsAre(1, 2, 3, 4));
}

TEST_F(SupervisorTest, CommandsThatWereLostAreSentAgain) {
  FakeWorker& a = AddWorker("a", 2);
  Submit("job", 2);
  Detach(a);
  Cancel("job", /*force=*/false);
  a.Take();
  Restart();
  Attach(a, {0});
  EXPECT_THAT(a.Take(), ElementsAre("stop 0", "start 1 in 1", "stop 1"));
  Finish(a, 0, /*stopped=*/true);
  Finish(a, 1, /*stopped=*/true);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_CANCELLED);
}

TEST_F(SupervisorTest, AfterARestartTheQueueWaitsForAllWorkers) {
  Submit("job", 1);
  Restart();
  FakeWorker& cpu = AddWorker("cpu", 1);
  FakeWorker& gpu = AddWorker("gpu", 1, v1::DEVICE_CUDA);
  Pass(Cluster::kReconnectWait);
  EXPECT_THAT(cpu.Take(), IsEmpty());
  EXPECT_THAT(gpu.Take(), ElementsAre("start 0 in 0"));
}

TEST_F(SupervisorTest, ANewStreamReplacesAnOldOneThatSeemsAlive) {
  FakeWorker& old = AddWorker("a", 1);
  Submit("job", 1);
  FakeWorker& fresh = workers_.emplace_back(old);
  fresh.Take();
  Attach(fresh, {0});
  EXPECT_TRUE(absl::IsAborted(old.closed.value()));
  Detach(old);
  Pass(2 * kGrace);
  Finish(fresh, 0);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_SUCCEEDED);
}

TEST_F(SupervisorTest, RanksOfAnUnknownJobMaySaveBeforeTheyAreKilled) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  a.Take();
  Restart("empty");
  Attach(a, {0});
  EXPECT_THAT(a.Take(), ElementsAre("stop 0"));
  Pass(Strays::kSaveWait);
  EXPECT_THAT(a.Take(), ElementsAre("kill 0"));
}

TEST_F(SupervisorTest, AWorkerThatShutsDownSendsItsJobBackToTheQueue) {
  FakeWorker& a = AddWorker("a", 1);
  FakeWorker& b = AddWorker("b", 1);
  Submit("job", 2);
  Step(a, 1);
  Emit(a, 0, "checkpoint_saved { step: 1 path: 'one' }");
  Step(a, 2);
  Step(a, 3);
  b.Take();
  Leave(a);
  EXPECT_THAT(b.Take(), ElementsAre("stop 1"));
  EXPECT_FALSE(a.closed.has_value());
  // It ran out of patience.
  ReportKilled(a, 0);
  EXPECT_EQ(a.closed, absl::OkStatus());
  EXPECT_THAT(b.Take(), ElementsAre("kill 1"));
  ReportKilled(b, 1);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_PENDING);
  EXPECT_EQ(Get().notices(0).text(), "back in the queue at step 1, because worker a shut down");

  FakeWorker& c = AddWorker("c", 2);
  EXPECT_EQ(c.assignment.attempt(), 2);
  Emit(c, 0, "started { step: 1 resumed_from: 'one' }");
  Emit(c, 0, "history { steps { step: 1 } }");
  EXPECT_THAT(StoredSteps(), ElementsAre(1));
  EXPECT_EQ(Get().step(), 1);
  EXPECT_EQ(Get().resumed_from(), "one");
  Step(c, 2);
  EXPECT_THAT(StoredSteps(), ElementsAre(1, 2));
}

TEST_F(SupervisorTest, ARestartKeepsLogLinesOnceAndTheRanksThatAreGone) {
  FakeWorker& a = AddWorker("a", 2);
  Submit("job", 2);
  const v1::AttachRequest output = Report(a, 1, "output { lines: 'once' }");
  Finish(a, 0);
  a.Take();
  Restart();
  Attach(a, {1});
  Tell(a, output);
  EXPECT_THAT(a.Take(), IsEmpty());
  Finish(a, 1);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(ListLogs(*jobs_, testing::ParseProto<v1::ListLogsRequest>("job: 'job'"))->lines_size(),
            1);
}

TEST_F(SupervisorTest, AWorkerThatShutDownUnheardIsNoFailureIfTheJobSaved) {
  FakeWorker& a = AddWorker("a", 1);
  AddWorker("b", 1);
  Submit("job", 2, "recovery { max_restarts: 0 }");
  Restart();
  Attach(a, {0});
  Finish(a, 0, /*stopped=*/true);
  Pass(kGrace);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_PENDING);
  EXPECT_FALSE(Get().has_last_failure());
}

TEST_F(SupervisorTest, AControllerThatWasFrozenBlamesNoWorker) {
  AddWorker("a", 1);
  Submit("job", 1);
  now_ += 10 * kGrace;
  supervisor_->Advance();
  EXPECT_FALSE(Get().has_last_failure());
  EXPECT_EQ(supervisor_->Snapshot().connected_workers, 1);
}

TEST_F(SupervisorTest, AJobSubmittedAgainWaitsForTheRanksThatLockItsDirectory) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Restart("empty");
  // It is launched before the old worker is back, and fails on the lock.
  FakeWorker& b = AddWorker("b", 1);
  Submit("job", 1);
  Attach(a, {0});
  Emit(b, 0, "failed { error: 'in use' invalid_input: true }");
  Report(b, 0, "exit {}");
  Pass(absl::Minutes(1));
  EXPECT_EQ(Get().state(), v1::JOB_STATE_PENDING);
  EXPECT_THAT(Get().pending_reason(), HasSubstr("are saving and stopping on worker a"));
  Finish(a, 0, /*stopped=*/true);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_RUNNING);
  EXPECT_EQ(Get().restarts(), 0);
  EXPECT_EQ(a.assignment.history_after(), 0);
}

// Another connection's write lock stands in for a full disk.
class FailingStoreTest : public SupervisorTest {
 protected:
  void Break() { ASSERT_OK(other_->Run("BEGIN IMMEDIATE")); }
  void Mend() {
    ASSERT_OK(other_->Run("ROLLBACK"));
    Sweep();
  }

  const std::unique_ptr<Database> other_ = Database::Open(folder_.Path("state/baton.db")).value();
};

TEST_F(FailingStoreTest, JobsTrainAndRecoverAndTheStoreCatchesUp) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Train(a, 0, 2);
  Saved(a, 1);
  Sweep();
  const int64_t acknowledged = a.acknowledged;
  Break();
  Step(a, 3);
  Crash(a, 0, 9);
  EXPECT_EQ(a.assignment.attempt(), 2);
  Train(a, 1, 1);
  EXPECT_THAT(StoredSteps(), ElementsAre(1));
  Step(a, 2);
  Sweep();
  EXPECT_EQ(a.acknowledged, acknowledged);
  EXPECT_THAT(StoredSteps(), ElementsAre(1, 2));
  EXPECT_THAT(Get().warnings(), ElementsAre(HasSubstr("cannot save its state")));
  EXPECT_TRUE(supervisor_->Snapshot().store_failing);
  EXPECT_THAT(Submit(Spec("other", 1)), FailsWith("cannot store the job"));

  Mend();
  EXPECT_EQ(a.acknowledged, a.sequence);
  EXPECT_THAT(Get().warnings(), IsEmpty());
  Restart();
  EXPECT_EQ(Get().attempt(), 2);
  EXPECT_THAT(StoredSteps(), ElementsAre(1, 2));
  EXPECT_TRUE(absl::IsNotFound(jobs_->Get("other").status()));
}

TEST_F(FailingStoreTest, ALaunchThatWasNeverSavedIsStoppedAndItsNumberNotReused) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Train(a, 0, 1);
  Break();
  const v1::AttachRequest crash = Report(a, 0, "exit { signal: 9 }");
  ASSERT_EQ(a.assignment.attempt(), 2);
  supervisor_.reset();
  ASSERT_OK(other_->Run("ROLLBACK"));
  Restart();
  a.Take();
  v1::Hello hello = a.hello;
  for (const int attempt : {1, 2}) {
    *hello.add_ranks()->mutable_id() = IdOf({Get().id(), attempt, 0});
  }
  ASSERT_OK(supervisor_->Attach(hello, &a));
  Tell(a, crash);
  Pass(Cluster::kReconnectWait);
  EXPECT_THAT(a.Take(), ElementsAre("stop 0"));
  Finish(a, 0, /*stopped=*/true);
  EXPECT_EQ(a.assignment.attempt(), 3);
}

TEST(Journal, ShedsWhatDoesNotFitAndRemembersTheGap) {
  TrackedRecord record({});
  const Policy policy;
  Journal journal(record, policy, {.step = 10});
  journal.AddEvent(v1::EVENT_KIND_NOTICE, "kept", absl::UnixEpoch());
  journal.AddOutput(0, testing::ParseProto<v1::RankOutput>("lines: 'shed'"), absl::UnixEpoch());
  for (int step = 11; step <= 1000; ++step) {
    journal.AddStep(testing::ParseProto<v1::StepMetrics>(absl::StrCat("step: ", step)));
  }
  EXPECT_EQ(journal.complete_steps(), 1000);
  journal.Shed(1000);
  EXPECT_THAT(journal.unsaved().log.added, IsEmpty());
  EXPECT_EQ(journal.unsaved().events.added.size(), 1);
  EXPECT_LT(journal.unsaved().steps.added.size(), 30);
  EXPECT_EQ(journal.unsaved().steps.added.back().number, 1000);
  EXPECT_EQ(journal.complete_steps(), 10);
  journal.Rewind(10);
  EXPECT_FALSE(record->has_gap_after());
}

}  // namespace
}  // namespace baton::controller
