#include "controller/job_store.h"

#include <string>
#include <utility>
#include <vector>

#include "base/testing.h"

namespace baton::controller {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::Pair;

absl::Status Put(JobStore& store, int number, const std::string& id, const std::string& name,
                 v1::JobState state) {
  v1::JobRecord record;
  record.set_number(number);
  record.mutable_job()->set_id(id);
  record.mutable_job()->set_name(name);
  record.mutable_job()->set_state(state);
  const StepChanges none;
  return store.Write({{{number, &record, &none}}});
}

v1::StepMetrics Step(int step, double loss) {
  v1::StepMetrics metrics;
  metrics.set_step(step);
  metrics.set_lm_loss(loss);
  return metrics;
}

std::vector<std::pair<int, double>> Losses(JobStore& store, int job, int from, int limit) {
  std::vector<std::pair<int, double>> losses;
  const auto steps = store.Steps(job, from, limit);
  for (const v1::StepMetrics& step : steps.value())
    losses.emplace_back(step.step(), step.lm_loss());
  return losses;
}

TEST(JobStore, KeepsJobsAcrossOpeningsAndFindsTheNewestOfAName) {
  const testing::ScratchDirectory folder;
  const std::string state = folder.Path("new/state");
  {
    ASSERT_OK_AND_ASSIGN(const auto store, JobStore::Open(state));
    EXPECT_EQ(store->LastJobNumber().value(), 0);
    ASSERT_OK(Put(*store, 1, "a1", "it's", v1::JOB_STATE_RUNNING));
    ASSERT_OK(Put(*store, 1, "a1", "it's", v1::JOB_STATE_FAILED));
    ASSERT_OK(Put(*store, 2, "b2", "it's", v1::JOB_STATE_PENDING));
    ASSERT_OK(Put(*store, 3, "c3", "other", v1::JOB_STATE_FAILED));
  }
  ASSERT_OK_AND_ASSIGN(const auto store, JobStore::Open(state));
  EXPECT_EQ(store->Find("it's")->job().id(), "b2");
  EXPECT_EQ(store->Find("a1")->job().state(), v1::JOB_STATE_FAILED);
  EXPECT_TRUE(absl::IsNotFound(store->Find("").status()));
  EXPECT_EQ(store->LastJobNumber().value(), 3);
  ASSERT_EQ(store->LiveJobs()->size(), 1U);
  EXPECT_EQ(store->LiveJobs()->front().number(), 2);
  EXPECT_EQ(store->JobsBefore(3, 1)->front().number(), 2);
  EXPECT_THAT(store->CountJobs().value(),
              ElementsAre(Pair(v1::JOB_STATE_PENDING, 1), Pair(v1::JOB_STATE_FAILED, 2)));
}

TEST(JobStore, DropsAndReplacesStepsOfOneJobOnly) {
  ASSERT_OK_AND_ASSIGN(const auto store, JobStore::Open(""));
  const StepChanges first = {std::nullopt, {Step(1, 5), Step(2, 4), Step(3, 3), Step(4, 2)}};
  ASSERT_OK(store->Write({{{1, nullptr, &first}, {2, nullptr, &first}}}));
  const StepChanges second = {2, {Step(2, 4.5), Step(3, 3.5)}};
  ASSERT_OK(store->Write({{{1, nullptr, &second}}}));
  EXPECT_THAT(Losses(*store, 1, 0, 10), ElementsAre(Pair(1, 5), Pair(2, 4.5), Pair(3, 3.5)));
  EXPECT_THAT(Losses(*store, 2, 2, 2), ElementsAre(Pair(2, 4), Pair(3, 3)));
  EXPECT_EQ(store->LastStep(2).value()->step(), 4);
  EXPECT_FALSE(store->LastStep(3).value().has_value());
}

TEST(JobStore, AdmitsOneControllerAtATime) {
  const testing::ScratchDirectory folder;
  ASSERT_OK_AND_ASSIGN(auto store, JobStore::Open(folder.path()));
  EXPECT_THAT(JobStore::Open(folder.path()), FailsWith("another controller is using"));
  store.reset();
  EXPECT_OK(JobStore::Open(folder.path()));
}

TEST(JobStore, RefusesANewerSchemaAndAnotherKindOfFile) {
  const testing::ScratchDirectory folder;
  ASSERT_OK(Database::Open(folder.Path("baton.db")).value()->RunScript("PRAGMA user_version = 2"));
  EXPECT_THAT(JobStore::Open(folder.path()),
              FailsWith("baton.db has schema version 2, but this Baton reads only up to 1"));
  folder.Write("baton.db", std::string(500, 'x'));
  EXPECT_THAT(JobStore::Open(folder.path()), FailsWith("baton.db: file is not a database"));
}

}  // namespace
}  // namespace baton::controller
