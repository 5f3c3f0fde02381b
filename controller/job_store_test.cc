#include "controller/job_store.h"

#include <sqlite3.h>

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
  return store.Write({{{&record}}});
}

ListChanges::Entry Step(int step, double loss) {
  v1::StepMetrics metrics;
  metrics.set_step(step);
  metrics.set_lm_loss(loss);
  return {step, metrics.SerializeAsString()};
}

absl::Status PutHistory(JobStore& store, int number, const HistoryChanges& changes) {
  v1::JobRecord record;
  record.set_number(number);
  return store.Write({{{.record = &record, .whole = false, .history = &changes}}});
}

std::vector<std::pair<int, double>> Losses(JobStore& store, int job, int from, int limit) {
  std::vector<std::pair<int, double>> losses;
  const auto steps = store.history().Steps(job, from, 1000, limit);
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
  HistoryChanges changes;
  changes.steps.added = {Step(1, 5), Step(2, 4), Step(3, 3), Step(4, 2)};
  for (const int job : {1, 2}) ASSERT_OK(PutHistory(*store, job, changes));
  changes.drop_after = 2;
  changes.steps.added = {Step(2, 4.5), Step(3, 3.5)};
  ASSERT_OK(PutHistory(*store, 1, changes));
  EXPECT_THAT(Losses(*store, 1, 0, 10), ElementsAre(Pair(1, 5), Pair(2, 4.5), Pair(3, 3.5)));
  EXPECT_THAT(Losses(*store, 2, 2, 2), ElementsAre(Pair(2, 4), Pair(3, 3)));
  EXPECT_EQ(store->history().Ends(2)->step, 4);
  EXPECT_EQ(store->history().Ends(3)->step, 0);
}

TEST(JobStore, WithoutAStateDirectoryItsMemoryStopsGrowing) {
  ASSERT_OK_AND_ASSIGN(const auto store, JobStore::Open(""));
  const auto add = [&](int first, int count) {
    HistoryChanges changes;
    for (int step = first; step < first + count; ++step)
      changes.steps.added.push_back(Step(step, 1));
    ASSERT_OK(PutHistory(*store, 1, changes));
  };
  add(1, 10'000);
  const int64_t before = sqlite3_memory_used();
  for (int first = 10'001; first < 60'000; first += 1000) add(first, 1000);
  EXPECT_LT(sqlite3_memory_used() - before, 64 << 10);
  EXPECT_EQ(store->history().Ends(1)->step, 60'000);
  EXPECT_THAT(Losses(*store, 1, 0, 1), ElementsAre(Pair(1, 1)));
}

TEST(JobStore, DeletesALongHistoryInSlicesAndKeepsItsNumberUntilThen) {
  ASSERT_OK_AND_ASSIGN(const auto store, JobStore::Open(""));
  ASSERT_OK(Put(*store, 7, "id", "name", v1::JOB_STATE_FAILED));
  HistoryChanges changes;
  for (int step = 1; step <= 25'000; ++step) changes.steps.added.push_back(Step(step, 1));
  ASSERT_OK(PutHistory(*store, 7, changes));
  EXPECT_FALSE(store->history().DropSteps(7, 10'000).value());
  EXPECT_TRUE(store->history().DropSteps(7, 10'000).value());
  EXPECT_EQ(store->history().Ends(7)->step, 15'000);

  ASSERT_OK(store->Delete({{7}}));
  EXPECT_FALSE(store->Has("id").value());
  ASSERT_OK(store->CollectGarbage());
  EXPECT_EQ(store->LastJobNumber().value(), 7);
  ASSERT_OK(store->CollectGarbage());
  EXPECT_EQ(store->history().Ends(7)->step, 0);
  EXPECT_EQ(store->LastJobNumber().value(), 0);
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
