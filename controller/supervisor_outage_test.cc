// Jobs while the controller restarts, its disk fails, or workers come and go.

#include "controller/supervisor_fixture.h"

namespace baton::controller {
namespace {

using ::testing::ElementsAre;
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
  Pass(Supervisor::kReconnectWait);
  EXPECT_THAT(cpu.Take(), IsEmpty());
  EXPECT_THAT(gpu.Take(), ElementsAre("start 0 in 0"));
}

TEST_F(SupervisorTest, ANewStreamReplacesAnOldOneThatSeemsAlive) {
  FakeWorker& old = AddWorker("a", 1);
  Submit("job", 1);
  FakeWorker fresh = old;
  fresh.Take();
  Attach(fresh, {0});
  EXPECT_TRUE(absl::IsAborted(old.closed.value()));
  Detach(old);
  Pass(2 * kGrace);
  Finish(fresh, 0);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_SUCCEEDED);
}

TEST_F(SupervisorTest, ALostWorkerFailsItsJobByNameAndCanChangeNothingLater) {
  FakeWorker& a = AddWorker("a", 1);
  FakeWorker& b = AddWorker("b", 1);
  Submit("job", 2);
  Step(a, 1);
  Detach(a);
  Emit(b, 1, "failed { error: 'connection reset' communication: true }");
  Report(b, 1, "exit {}");
  Pass(kGrace - absl::Seconds(1));
  EXPECT_EQ(Get().state(), v1::JOB_STATE_RUNNING);
  EXPECT_EQ(supervisor_->Snapshot().away_workers, 1);
  Pass(absl::Seconds(1));
  EXPECT_EQ(Get().error().message(), "worker a was lost: no contact for 30s");

  Submit("next", 2);
  a.Take();
  Attach(a, {0});
  EXPECT_THAT(a.Take(), ElementsAre("kill 0"));
  Step(a, 2);
  EXPECT_THAT(StoredSteps(), ElementsAre(1));
  ReportKilled(a, 0);
  EXPECT_THAT(a.Take(), ElementsAre("start 0 in 0"));
}

TEST_F(SupervisorTest, RanksOfAnUnknownJobMaySaveBeforeTheyAreKilled) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  a.Take();
  Restart("empty");
  Attach(a, {0});
  EXPECT_THAT(a.Take(), ElementsAre("stop 0"));
  Pass(Supervisor::kStrayWait);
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

TEST_F(SupervisorTest, NothingIsAcknowledgedOrStartedWhileTheStoreFails) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Submit("next", 1);
  a.Take();
  ASSERT_OK_AND_ASSIGN(const auto other, Database::Open(folder_.Path("state/baton.db")));
  ASSERT_OK(other->Run("BEGIN IMMEDIATE"));
  Step(a, 1);
  Finish(a, 0);
  Pass(absl::Seconds(1));
  EXPECT_EQ(a.acknowledged, 0);
  EXPECT_THAT(a.Take(), IsEmpty());
  EXPECT_FALSE(Submit(TestJob(folder_, "third", 1)).ok());

  ASSERT_OK(other->Run("ROLLBACK"));
  Pass(absl::Seconds(1));
  EXPECT_EQ(a.acknowledged, 3);
  EXPECT_THAT(a.Take(), ElementsAre("start 0 in 0"));
  Restart();
  EXPECT_EQ(Get().state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_THAT(StoredSteps(), ElementsAre(1));
  EXPECT_TRUE(absl::IsNotFound(jobs_->Get("third").status()));
}

}  // namespace
}  // namespace baton::controller
