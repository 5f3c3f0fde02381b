// Jobs whose layout follows the slots: automatic ones, and those that shrink and grow.

#include "controller/supervisor_fixture.h"

namespace baton::controller {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class AutomaticLayoutTest : public SupervisorTest {
 protected:
  v1::JobSpec AutomaticJob() {
    v1::JobSpec job = TestJob(folder_, "job", 1);
    *job.mutable_parallelism() = testing::ParseProto<v1::Parallelism>("automatic: true");
    return job;
  }
};

TEST_F(AutomaticLayoutTest, IsChosenWhenTheJobIsPlacedAndAgainAfterAnEviction) {
  ASSERT_OK(Submit(AutomaticJob()));
  EXPECT_EQ(Get().world_size(), 0);
  FakeWorker& first = AddWorker("first", 2);
  EXPECT_EQ(Get().world_size(), 2);
  EXPECT_FALSE(Get().spec().parallelism().automatic());
  EXPECT_EQ(first.assignment.spec().DebugString(), Get().spec().DebugString());
  EXPECT_GT(first.assignment.evaluation().instructions_size(), 0);

  Leave(first);
  Finish(first, 0, /*stopped=*/true);
  Finish(first, 1, /*stopped=*/true);
  Restart();
  const FakeWorker& second = AddWorker("second", 1);
  Pass(Cluster::kReconnectWait);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_RUNNING);
  EXPECT_EQ(Get().world_size(), 1);
  EXPECT_EQ(second.assignment.spec().parallelism().data(), 1);
}

TEST_F(AutomaticLayoutTest, AJobThatFitsNowhereSaysByHowMuch) {
  AddWorker("small", 1);
  v1::JobSpec job = AutomaticJob();
  job.mutable_model()->set_hidden_size(8192);
  ASSERT_OK(Submit(job));
  EXPECT_EQ(Get().state(), v1::JOB_STATE_PENDING);
  EXPECT_THAT(Get().pending_reason(), HasSubstr("no layout fits 1 cpu device of 1 GiB"));
}

TEST_F(AutomaticLayoutTest, PlanningAndCompilingHoldUpNoOtherCall) {
  defer_work_ = true;
  const auto work = [&] {
    for (auto& task : std::exchange(deferred_, {})) task();
    Sweep();
  };
  FakeWorker& a = AddWorker("a", 2);
  ASSERT_OK(Submit(AutomaticJob()));
  EXPECT_EQ(Get().pending_reason(), "its layout is being chosen");
  EXPECT_THAT(Submit("later", 1).pending_reason(), HasSubstr("queued behind job job"));
  work();
  EXPECT_EQ(Get().state(), v1::JOB_STATE_RUNNING);
  EXPECT_THAT(a.Take(), IsEmpty());
  work();
  EXPECT_THAT(a.Take(), ElementsAre("start 0 in 0", "start 1 in 1"));
}

TEST_F(SupervisorTest, AJobShrinksWithoutASpareAndGrowsBackThroughACheckpoint) {
  FakeWorker& a = AddWorker("a", 1);
  FakeWorker& b = AddWorker("b", 1);
  Submit("job", 2, "parallelism { expert: 2 min_data: 1 }");
  const v1::Training batch = a.assignment.spec().training();
  Train(a, 0, 2);
  Saved(a, 2);
  Detach(b);
  Emit(a, 0, "failed { communication: true }");
  Report(a, 0, "exit {}");
  Sweep();
  EXPECT_EQ(a.assignment.attempt(), 2);
  EXPECT_EQ(a.assignment.spec().parallelism().data(), 1);
  EXPECT_EQ(a.assignment.spec().parallelism().expert(), 1);
  EXPECT_EQ(a.assignment.spec().training().DebugString(), batch.DebugString());
  EXPECT_EQ(Get().layout().data(), 1);
  EXPECT_EQ(Get().spec().parallelism().data(), 2);
  Train(a, 2, 4);

  Restart();
  Attach(a, {0});
  Pass(Cluster::kReconnectWait);
  a.Take();
  FakeWorker& c = AddWorker("c", 1);
  // The slot is kept for the older job.
  EXPECT_EQ(Submit("later", 1).state(), v1::JOB_STATE_PENDING);
  EXPECT_THAT(a.Take(), IsEmpty());
  Pass(policy_.grow_delay);
  EXPECT_THAT(a.Take(), ElementsAre("stop 0"));
  Saved(a, 4);
  Finish(a, 0, /*stopped=*/true);
  EXPECT_EQ(c.assignment.spec().parallelism().expert(), 2);
  EXPECT_EQ(Get().restarts(), 1);
  EXPECT_THAT(Events(v1::EVENT_KIND_RESIZED),
              ElementsAre(HasSubstr("shrank from data 2 to data 1"), HasSubstr("room for more"),
                          HasSubstr("grew from data 1 to data 2")));
}

TEST_F(SupervisorTest, AJobWhoseSavesFailIsNotStoppedToGrow) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 2, "parallelism { min_data: 1 }");
  Train(a, 0, 1);
  Emit(a, 0, "checkpoint_failed { step: 1 error: 'full' }");
  a.Take();
  AddWorker("b", 1);
  Pass(2 * policy_.grow_delay);
  EXPECT_THAT(a.Take(), IsEmpty());
  Saved(a, 1);
  Sweep();
  EXPECT_THAT(a.Take(), ElementsAre("stop 0"));
}

}  // namespace
}  // namespace baton::controller
