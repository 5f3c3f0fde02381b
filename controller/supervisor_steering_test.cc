// What clients ask of jobs and workers, and what they read back.

#include "controller/supervisor_fixture.h"

namespace baton::controller {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::ParseProto;

class SteeringTest : public SupervisorTest {
 protected:
  absl::StatusOr<v1::Job> Resume(int ranks, std::string_view extra) {
    return Then(steering().Resume("job", Admit(Spec("job", ranks, extra)).value()));
  }
  absl::StatusOr<v1::RollbackJobResponse> RollBack(std::string_view request) {
    return Then(steering().RollBack(
        ParseProto<v1::RollbackJobRequest>(absl::StrCat("job: 'job' ", request))));
  }
  std::vector<std::string> Log(std::string_view request) {
    const auto response =
        ListLogs(*jobs_, ParseProto<v1::ListLogsRequest>(absl::StrCat("job: 'job' ", request)));
    std::vector<std::string> lines;
    for (const v1::LogLine& line : response.value().lines()) lines.push_back(line.text());
    return lines;
  }
};

TEST_F(SteeringTest, ARetriedSubmitCreatesOneJob) {
  const auto submit = [&](std::string_view request) {
    return supervisor_->Submit(Admit(Spec("job", 1)).value(), request);
  };
  const std::string id = submit("it's mine")->id();
  Restart();
  EXPECT_EQ(submit("it's mine")->id(), id);
  EXPECT_TRUE(absl::IsAlreadyExists(submit("another").status()));
  Cancel("job", /*force=*/false);
  EXPECT_EQ(submit("it's mine")->state(), v1::JOB_STATE_CANCELLED);
}

TEST_F(SteeringTest, AHigherPriorityPreemptsThroughACheckpoint) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Train(a, 0, 2);
  Submit("equal", 1);
  a.Take();
  EXPECT_EQ(Submit("urgent", 1, "priority: 5").pending_reason(),
            "needs 1 cpu slot, and is pre-empting job job");
  EXPECT_THAT(a.Take(), ElementsAre("stop 0"));
  Saved(a, 2);
  Finish(a, 0, /*stopped=*/true);
  EXPECT_EQ(a.assignment.spec().name(), "urgent");
  EXPECT_THAT(
      Events(v1::EVENT_KIND_PREEMPTED),
      ElementsAre(
          "back in the queue at step 2, because job urgent pre-empted it, with priority 5"));
  Finish(a, 0);
  EXPECT_EQ(a.assignment.spec().name(), "job");
  EXPECT_EQ(Get().restarts(), 0);
}

TEST_F(SteeringTest, AVictimThatCannotSaveIsKilledAfterTheSaveTimeout) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1, "recovery { save_timeout: 20 }");
  Train(a, 0, 1);
  Emit(a, 0, "checkpoint_failed { step: 1 error: 'a passing fault' }");
  Submit("urgent", 1, "priority: 1");
  a.Take();
  // A slow save is waited for, whatever became of earlier ones.
  Pass(absl::Seconds(60));
  for (int i = 0; i < 2; ++i) Emit(a, 0, "checkpoint_failed { step: 3 error: 'disk full' }");
  EXPECT_THAT(Get().warnings(), ElementsAre("the checkpoint of step 3 was not saved: disk full"));
  EXPECT_EQ(Events(v1::EVENT_KIND_WARNING).size(), 2);
  Pass(absl::Seconds(19));
  EXPECT_THAT(a.Take(), IsEmpty());
  Pass(absl::Seconds(2));
  ReportKilled(a, 0);
  EXPECT_THAT(a.Take(), ElementsAre("kill 0", "start 0 in 0"));
  EXPECT_EQ(Get().state(), v1::JOB_STATE_PENDING);
}

TEST_F(SteeringTest, PauseFreesTheSlotsAndResumeQueuesAgain) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  EXPECT_THAT(steering().Resume("job", std::nullopt), FailsWith("job job is running"));
  ASSERT_OK(steering().Pause("job"));
  Restart();
  a.Take();
  Attach(a, {0});
  EXPECT_THAT(a.Take(), ElementsAre("stop 0"));
  Finish(a, 0, /*stopped=*/true);
  Pass(Cluster::kReconnectWait);
  EXPECT_EQ(Get().state(), v1::JOB_STATE_PAUSED);
  EXPECT_THAT(steering().Save("job"), FailsWith("job job is paused"));
  EXPECT_EQ(supervisor_->Snapshot().slots[v1::DEVICE_CPU].free, 1);
  ASSERT_OK(Then(steering().Resume("job", std::nullopt)));
  EXPECT_EQ(a.assignment.attempt(), 2);

  // A resume may overtake the pause.
  ASSERT_OK(Then(steering().Pause("job")));
  ASSERT_OK(Then(steering().Resume("job", std::nullopt)));
  Finish(a, 0, /*stopped=*/true);
  EXPECT_EQ(a.assignment.attempt(), 3);
  Finish(a, 0);
  EXPECT_THAT(steering().Pause("job"), FailsWith("has ended as succeeded"));
}

TEST_F(SteeringTest, NewSettingsRestartARunningJobAndAreRecorded) {
  FakeWorker& a = AddWorker("a", 2);
  Submit("job", 1);
  Train(a, 0, 3);
  a.Take();
  ASSERT_OK(Resume(1, ""));
  EXPECT_THAT(a.Take(), IsEmpty());
  EXPECT_THAT(
      Resume(1,
             "name: 'x' model { num_layers: 2 } data { sequence_length: 8 } "
             "training { steps: 2 } checkpoint { directory: '/elsewhere' }"),
      AllOf(FailsWith("\nname: "), FailsWith("model.num_layers"), FailsWith("data.sequence_length"),
            FailsWith("training.steps"), FailsWith("checkpoint.directory")));

  const std::string more = folder_.Write("more.txt", "text");
  ASSERT_OK(Resume(2, absl::StrCat("training { steps: 200 } optimizer { learning_rate: 0.5 } "
                                   "data { sources { path: '",
                                   more, "' weight: 3 } }")));
  EXPECT_THAT(a.Take(), ElementsAre("stop 0"));
  EXPECT_THAT(Events(v1::EVENT_KIND_RESUMED),
              ElementsAre(AllOf(HasSubstr("training.steps: 100 -> 200"), HasSubstr("more.txt x 3"),
                                HasSubstr("parallelism.data: 1 -> 2"), HasSubstr("-> 0.5"))));
  // Even if it has reached its old end meanwhile.
  Finish(a, 0);
  EXPECT_THAT(a.Take(), ElementsAre("start 0 in 0", "start 1 in 1"));
  EXPECT_TRUE(a.assignment.spec().checkpoint().allow_new_blend());
  EXPECT_EQ(Get().total_steps(), 200);
  EXPECT_THAT(Events(v1::EVENT_KIND_RESIZED), IsEmpty());
}

TEST_F(SteeringTest, ASourceTakesANewNameWithoutANewBlend) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Train(a, 0, 3);
  v1::JobSpec renamed = Spec("job", 1);
  renamed.mutable_data()->mutable_sources(0)->set_name("books");
  ASSERT_OK(Then(steering().Resume("job", Admit(renamed).value())));
  Finish(a, 0);
  EXPECT_EQ(a.assignment.spec().data().sources(0).name(), "books");
  EXPECT_FALSE(a.assignment.spec().checkpoint().allow_new_blend());
}

TEST_F(SteeringTest, AnEndedJobIsNotResumedUnderAnothersName) {
  const std::string id = Submit("job", 1).id();
  Cancel("job", /*force=*/false);
  Submit("job", 1);
  EXPECT_TRUE(absl::IsAlreadyExists(steering().Resume(id, std::nullopt).status()));
}

TEST_F(SteeringTest, ARollbackKillsTheRanksAndGoesToEachAttemptUntilOneStarts) {
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  EXPECT_THAT(RollBack(""), FailsWith("no checkpoint to go back to"));
  Train(a, 0, 5);
  Saved(a, 4, "kept_steps: [2, 4]");
  EXPECT_THAT(RollBack("step: 3"),
              FailsWith("no checkpoint at step 3; it has checkpoints at 2, 4"));
  EXPECT_THAT(RollBack("first_skipped_step: 2 last_skipped_step: 3"), FailsWith("before step 2"));
  EXPECT_THAT(RollBack("first_skipped_step: 5 last_skipped_step: 3"), FailsWith("cannot skip"));
  EXPECT_THAT(RollBack("step: 4 first_skipped_step: 4 last_skipped_step: 4"),
              FailsWith("already trained"));
  a.Take();
  EXPECT_EQ(RollBack("first_skipped_step: 4 last_skipped_step: 5")->step(), 2);
  EXPECT_THAT(a.Take(), ElementsAre("kill 0"));
  EXPECT_THAT(RollBack("step: 2"), FailsWith("has yet to skip its batches"));
  Emit(a, 0, "failed { error: 'diverged' permanent: true }");
  ReportKilled(a, 0);
  const v1::Rollback rollback = a.assignment.rollback();
  EXPECT_EQ(rollback.step(), 2);
  EXPECT_EQ(rollback.last_skipped_step(), 5);
  EXPECT_FALSE(Get().has_last_failure());

  Restart();
  Attach(a, {0});
  Pass(Cluster::kReconnectWait);
  Crash(a, 0, 9);
  EXPECT_EQ(a.assignment.attempt(), 3);
  EXPECT_EQ(a.assignment.rollback().id(), rollback.id());
  Train(a, 2, 3);
  EXPECT_THAT(StoredSteps(), ElementsAre(1, 2, 3));
  Crash(a, 0, 9);
  Pass(policy_.restart_backoff);
  EXPECT_EQ(a.assignment.attempt(), 4);
  EXPECT_FALSE(a.assignment.has_rollback());
}

TEST_F(SteeringTest, EverySaveRequestIsAnswered) {
  FakeWorker& a = AddWorker("a", 2);
  Submit("job", 2);
  Train(a, 0, 1);
  a.Take();
  EXPECT_EQ(Then(steering().Save("job"))->request(), 1);
  EXPECT_THAT(a.Take(), ElementsAre("save 1"));
  Emit(a, 0, "checkpoint_failed { step: 1 error: 'full' request: 1 }");
  EXPECT_EQ(Get().save_error(), "full");
  ASSERT_OK(Then(steering().Save("job")));
  Saved(a, 1, "request: 2");
  EXPECT_EQ(Get().answered_save_request(), 2);
  EXPECT_EQ(Get().save_error(), "");
  EXPECT_THAT(Get().warnings(), IsEmpty());
  EXPECT_EQ(supervisor_->Snapshot().jobs[0].failed_saves, 1);

  Step(a, 2);
  ASSERT_OK(Then(steering().Save("job")));
  Crash(a, 0, 9);
  ReportKilled(a, 1);
  EXPECT_EQ(Get().answered_save_request(), 3);
  EXPECT_EQ(Get().save_error(), "the ranks ended before they saved");
}

TEST_F(SteeringTest, ADrainMovesJobsAndACordonOutlastsWorkerAndController) {
  FakeWorker& a = AddWorker("a", 2);
  Submit("job", 1);
  EXPECT_TRUE(absl::IsNotFound(Cordon("worker: 'typo'").status()));
  EXPECT_THAT(Cordon("worker: 'a' slot: 2"), FailsWith("has no slot 2"));
  a.Take();
  ASSERT_OK(Cordon("worker: 'a' slot: 1 drain: true"));
  EXPECT_EQ(Cordon("worker: 'a' reason: 'fan'")->slots(0).job(), "job");
  EXPECT_THAT(a.Take(), IsEmpty());
  ASSERT_OK(Cordon("worker: 'a' reason: 'fan' drain: true"));
  EXPECT_THAT(a.Take(), ElementsAre("stop 0"));
  Finish(a, 0, /*stopped=*/true);
  EXPECT_THAT(Events(v1::EVENT_KIND_EVICTED), ElementsAre(HasSubstr("worker a was drained")));

  Restart();
  EXPECT_EQ(supervisor_->ListWorkers({})->workers(0).slots(0).reason(), "fan");
  a.hello.set_worker_id("new process");
  Attach(a, {});
  Pass(Cluster::kReconnectWait);
  EXPECT_THAT(Get().pending_reason(), HasSubstr("slot 0 of worker a is cordoned"));
  EXPECT_TRUE(Uncordon("worker: 'a' slot: 1")->slots(0).cordoned());
  EXPECT_THAT(a.Take(), ElementsAre("start 0 in 1"));
}

TEST_F(SteeringTest, WorkersComeByNameInPages) {
  for (const char* name : {"c", "a", "b"}) AddWorker(name, 1);
  auto request = ParseProto<v1::ListWorkersRequest>("page_size: 2");
  ASSERT_OK_AND_ASSIGN(auto page, supervisor_->ListWorkers(request));
  ASSERT_EQ(page.workers_size(), 2);
  EXPECT_EQ(page.workers(1).node(), "b-node");
  request.set_page_token(page.next_page_token());
  ASSERT_OK_AND_ASSIGN(page, supervisor_->ListWorkers(request));
  ASSERT_EQ(page.workers_size(), 1);
  EXPECT_EQ(page.workers(0).name(), "c");
  EXPECT_EQ(page.next_page_token(), "");
}

TEST_F(SteeringTest, LogsAreFilteredAndPagedAndStayText) {
  FakeWorker& a = AddWorker("a", 2);
  Submit("job", 2);
  Report(a, 0, "output { lines: ['one', \"'); DROP TABLE logs; --\"] }");
  Report(a, 1, "output { lines: 'three' }");
  Crash(a, 0, 9);
  ReportKilled(a, 1);
  Report(a, 0, "output { lines: 'four' }");
  EXPECT_THAT(Log("after: 1 page_size: 2"), ElementsAre("'); DROP TABLE logs; --", "three"));
  EXPECT_THAT(Log("rank: 1"), ElementsAre("three"));
  EXPECT_THAT(Log("attempt: 2"), ElementsAre("four"));
  EXPECT_THAT(Log("attempt: 1 tail: 1"), ElementsAre("three"));
  EXPECT_EQ(Log("tail: 9").size(), 4);
  EXPECT_THAT(Log("after: 4"), IsEmpty());
}

TEST_F(SteeringTest, RetentionKeepsTheNewest) {
  policy_ = {.keep_steps = 2, .keep_log_lines = 1, .keep_events = 1, .keep_jobs = 1};
  Restart();
  FakeWorker& a = AddWorker("a", 1);
  Submit("job", 1);
  Train(a, 0, 5);
  Report(a, 0, "output { lines: 'old' }");
  Report(a, 0, "output { lines: 'new' }");
  EXPECT_EQ(jobs_->store().history().Steps(1, 0, 9, 9)->size(), 2);
  EXPECT_THAT(StoredSteps(), ElementsAre(4, 5));
  EXPECT_EQ(Get().first_stored_step(), 4);
  EXPECT_THAT(Log(""), ElementsAre("new"));
  EXPECT_THAT(Events(v1::EVENT_KIND_SUBMITTED), IsEmpty());

  Submit("brief", 1);
  Cancel("brief", /*force=*/false);
  Finish(a, 0);
  Sweep();
  EXPECT_TRUE(absl::IsNotFound(jobs_->Get("brief").status()));
  EXPECT_EQ(Events(v1::EVENT_KIND_ENDED).size(), 1);
}

TEST_F(SteeringTest, DeleteForgetsAJobAtRestAndTellsItsWatchers) {
  FakeWorker& a = AddWorker("a", 1);
  const std::string id = Submit("job", 1).id();
  Train(a, 0, 2);
  EXPECT_THAT(steering().Delete("job"), FailsWith("cancel or pause it"));
  ASSERT_OK(Then(steering().Pause("job")));
  Finish(a, 0, /*stopped=*/true);
  ASSERT_OK(steering().Delete("job"));
  EXPECT_THAT(supervisor_->Advance(), ElementsAre(id));
  EXPECT_THAT(supervisor_->Snapshot().jobs, IsEmpty());
  Restart();
  Submit("job", 1);
  Sweep();
  EXPECT_THAT(StoredSteps(), IsEmpty());
  EXPECT_EQ(jobs_->store().history().Ends(1)->step, 0);
}

}  // namespace
}  // namespace baton::controller
