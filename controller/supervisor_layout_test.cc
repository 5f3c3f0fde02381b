#include "controller/supervisor_fixture.h"

namespace baton::controller {
namespace {

using ::testing::HasSubstr;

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
  Pass(Supervisor::kReconnectWait);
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

}  // namespace
}  // namespace baton::controller
