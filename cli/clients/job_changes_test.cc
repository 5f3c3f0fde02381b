#include "cli/clients/job_changes.h"

#include <filesystem>

#include "base/status_macros.h"
#include "base/testing.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using testing::ParseProto;

// What the controller would make of a job with `settings` that is resumed with `changes`.
absl::StatusOr<v1::JobSpec> Resumed(const std::string& settings, const JobChanges& changes) {
  auto job = ParseProto<v1::JobSpec>(R"pb(
    name: "a"
    model { num_layers: 4 hidden_size: 32 num_attention_heads: 4 }
    data { sources { path: "/data/a.txt" } }
    training { steps: 1000 }
    checkpoint { directory: "/out" }
  )pb");
  job.MergeFrom(ParseProto<v1::JobSpec>(settings));
  ASSIGN_OR_RETURN(job, spec::Resolve(job));
  job = WithoutDerivedDefaults(job);
  RETURN_IF_ERROR(ApplyChanges(changes, job));
  return spec::Resolve(job);
}

absl::StatusOr<v1::JobSpec> WithLayout(const std::string& settings, const std::string& layout) {
  JobChanges changes;
  changes.layout = layout;
  return Resumed(settings, changes);
}

absl::StatusOr<v1::JobSpec> WithBlend(const std::string& blend) {
  JobChanges changes;
  changes.blend = blend;
  return Resumed("data { sources { path: '/data/b.txt' } }", changes);
}

TEST(JobChangesTest, DerivedDefaultsFollowTheNewValuesAndGivenOnesStay) {
  JobChanges changes;
  changes.steps = 5000;
  changes.learning_rate = 0.5;
  const v1::Optimizer derived = Resumed("optimizer { decay: DECAY_WSD }", changes)->optimizer();
  EXPECT_EQ(derived.learning_rate(), 0.5);
  EXPECT_EQ(derived.min_learning_rate(), 0.05);
  EXPECT_EQ(derived.decay_steps(), 500);

  const std::string settings =
      "optimizer { decay: DECAY_WSD decay_steps: 7 min_learning_rate: 1e-4 }";
  const v1::Optimizer given = Resumed(settings, changes)->optimizer();
  EXPECT_EQ(given.min_learning_rate(), 1e-4);
  EXPECT_EQ(given.decay_steps(), 7);
  changes.learning_rate = 1e-5;
  EXPECT_THAT(Resumed(settings, changes), FailsWith("min_learning_rate: 0.0001 exceeds"));
}

TEST(JobChangesTest, ALayoutKeepsTheBatchAndShedsTheOldLayoutsDefaults) {
  const std::string old = "parallelism { pipeline: 2 schedule: SCHEDULE_INTERLEAVED }";
  const auto job = WithLayout(old, "data=2, pipeline=1,schedule=1F1B,zero_stage=3");
  ASSERT_OK(job.status());
  EXPECT_EQ(job->parallelism().data(), 2);
  EXPECT_FALSE(job->parallelism().has_chunks());
  EXPECT_FALSE(job->parallelism().has_bucket_size());
  // A new job would get a micro batch of 2, and other results.
  EXPECT_THAT(WithLayout("", "data=16"), FailsWith("not a multiple of micro_batch_size"));
}

TEST(JobChangesTest, ALayoutTakesListsDefaultsAndAuto) {
  EXPECT_THAT(WithLayout("", "stage_layers=[3,1],pipeline=2")->parallelism().stage_layers(),
              ElementsAre(3, 1));
  EXPECT_FALSE(WithLayout("parallelism { data: 4 min_data: 2 }", "data=1,min_data=")
                   ->parallelism()
                   .has_min_data());
  EXPECT_TRUE(WithLayout("parallelism { data: 2 }", "auto")->parallelism().automatic());
  EXPECT_EQ(WithLayout("parallelism { automatic: true }", "data=2")->parallelism().data(), 2);
}

TEST(JobChangesTest, NamesWhatIsWrongWithALayout) {
  EXPECT_THAT(WithLayout("", "experts=2"), FailsWith("did you mean `expert`?"));
  EXPECT_THAT(WithLayout("", "data"), FailsWith("`data` is not KEY=VALUE"));
  EXPECT_THAT(WithLayout("", "data=4294967298"), FailsWith("data must be a whole number"));
  EXPECT_THAT(WithLayout("", "schedule=gpipe"), FailsWith("one of 1f1b, interleaved"));
  EXPECT_THAT(WithLayout("", "dw_detach=2"), FailsWith("one of true, false"));
  EXPECT_THAT(WithLayout("", "stage_layers=[1,x]"), FailsWith("a list such as [3,1]"));
}

TEST(JobChangesTest, ABlendReweighsOrReplacesTheSources) {
  const v1::Data reweighed = WithBlend("3,0.5")->data();
  EXPECT_EQ(reweighed.sources(1).path(), "/data/b.txt");
  EXPECT_EQ(reweighed.sources(1).weight(), 0.5);

  const v1::Data replaced = WithBlend("./lang=en/[a,b].txt=2")->data();
  ASSERT_EQ(replaced.sources_size(), 1);
  EXPECT_EQ(replaced.sources(0).path(), std::filesystem::current_path() / "lang=en/[a,b].txt");
  EXPECT_EQ(replaced.sources(0).weight(), 2);

  const testing::ScratchDirectory folder;
  const std::string beside = folder.Write("far/a.txt", "");
  std::filesystem::create_directory(folder.Path("far/target"));
  std::filesystem::create_directory_symlink(folder.Path("far/target"), folder.Path("link"));
  EXPECT_EQ(WithBlend(folder.Path("link/../a.txt=1"))->data().sources(0).path(),
            std::filesystem::canonical(beside));

  EXPECT_THAT(WithBlend("1,2,3"), FailsWith("gives 3 weights, but the job has 2 sources"));
  EXPECT_THAT(WithBlend("a.txt"), FailsWith("`a.txt` is not a weight"));
  EXPECT_THAT(WithBlend("a.txt=1,2"), FailsWith("`2` is not PATH=WEIGHT"));
  EXPECT_THAT(WithBlend("1,nan"), FailsWith("data.sources[1].weight"));
}

TEST(JobChangesTest, ReadsARangeOfSteps) {
  EXPECT_EQ(ParseStepRange("120-135")->first, 120);
  EXPECT_EQ(ParseStepRange("120-135")->last, 135);
  EXPECT_EQ(ParseStepRange("7")->last, 7);
  for (const char* wrong : {"", "0", "-3", "5-", "5-4", "1-2-3", "a-b"}) {
    EXPECT_THAT(ParseStepRange(wrong), FailsWith("is not a step or a range")) << wrong;
  }
}

}  // namespace
}  // namespace baton::cli
