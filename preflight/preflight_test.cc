#include <filesystem>
#include <string>
#include <vector>

#include "checkpoint/claim.h"
#include "checkpoint/writer.h"
#include "data/corpus.h"
#include "parameters/declaration.h"
#include "preflight/files.h"
#include "preflight/resume.h"
#include "spec/testing.h"

namespace baton::preflight {
namespace {

using spec::kName;
using spec::kTraining;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr std::string_view kModel =
    "model: {num_layers: 1, hidden_size: 8, num_attention_heads: 2, moe: {z_loss_coeff: 0.5}}\n";
constexpr std::string_view kData =
    "data: {sources: [{path: text.txt}], sequence_length: 10, split: [90, 10]}\n";
constexpr std::string_view kResumeNote =
    "job.yaml:1: note: checkpoint.directory: the job would resume from "
    "tiny/attempt-0001/step-00000050; to start afresh, choose another directory";

const std::string kBlendHint = "; if that is meant, set `checkpoint.allow_new_blend: true`";

class PreflightTest : public spec::JobFileTest {
 protected:
  PreflightTest() { folder_.Write("text.txt", std::string(1009, 'a')); }

  template <typename... Parts>
  std::vector<std::string> Check(const Parts&... parts) {
    Load(parts...);
    findings_ = CheckFiles(job_, problems_);
    return Lines();
  }

  // Saves job_ at step 50.
  void Save() {
    ASSERT_OK_AND_ASSIGN(const auto corpus, data::Corpus::Open(job_.data(), job_.seed(), 257));
    const std::string& directory = job_.checkpoint().directory();
    ASSERT_OK_AND_ASSIGN(const auto claim, checkpoint::Claim(directory, "id", "a test"));
    const std::vector<float> zeros(CountParameters(job_.model()).total);
    std::vector<checkpoint::TensorSlice> slices;
    for (const ParameterDeclaration& parameter : DeclareParameters(job_.model())) {
      for (const v1::TensorKind kind :
           {v1::TENSOR_KIND_WEIGHT, v1::TENSOR_KIND_EXP_AVG, v1::TENSOR_KIND_EXP_AVG_SQ}) {
        slices.push_back({parameter.name, kind, parameter.shape,
                          checkpoint::Box::Whole(parameter.shape), zeros.data()});
      }
    }
    const checkpoint::CheckpointId id = {directory, claim->attempt(), 50};
    ASSERT_OK_AND_ASSIGN(const v1::RankShards shards, checkpoint::WriteShards(id, 0, slices));
    manifest_.set_step(id.step);
    *manifest_.mutable_job() = job_;
    *manifest_.mutable_data() = corpus->fingerprint();
    ASSERT_OK(checkpoint::Commit(id, manifest_, {shards}, {}));
  }

  void SaveTheUsualJob() {
    ASSERT_THAT(Check(kName, kModel, kData, kTraining), IsEmpty());
    Save();
  }

  Findings findings_;
  v1::CheckpointManifest manifest_;
};

TEST_F(PreflightTest, CountsSamplesAndWritesNothing) {
  EXPECT_THAT(Check(kName, kModel, kData, kTraining), IsEmpty());
  // With end-of-document, 909 and 101 tokens.
  EXPECT_EQ(findings_.data.sources.at(0).train_samples, 90);
  EXPECT_EQ(findings_.data.sources.at(0).validation_samples, 10);
  EXPECT_EQ(findings_.checkpoint_step, std::nullopt);
  EXPECT_FALSE(std::filesystem::exists(folder_.Path("tiny")));
}

TEST_F(PreflightTest, NamesEachBadSourceBesideOtherProblems) {
  folder_.Write("short.txt", "abc");
  EXPECT_THAT(
      Check(kName, kModel, "training: {steps: 0}\n", R"(data:
  sources:
    - path: text.txt
    - path: absent.txt
    - path: short.txt
    - path: tokens
)"),
      ElementsAre(
          "job.yaml:3: training.steps: must be at least 1, but is 0",
          AllOf(StartsWith("job.yaml:7: data.sources[1].path: "), HasSubstr("absent.txt"),
                HasSubstr("No such file")),
          AllOf(StartsWith("job.yaml:8: data.sources[2].path: short.txt"), HasSubstr("train")),
          AllOf(StartsWith("job.yaml:9: data.sources[3].path: "), HasSubstr("tokens.idx"))));
  EXPECT_THAT(Check(kName, kModel, kTraining,
                    "data: {sources: [{path: '*.jsonl'}], sequence_length: long}\n"),
              ElementsAre(StartsWith("job.yaml:4: data.sequence_length: expected"),
                          "job.yaml:4: data.sources[0].path: no file matches *.jsonl"));
}

TEST_F(PreflightTest, RefusesADirectoryThatItCannotHave) {
  EXPECT_THAT(Check(kName, kModel, kData, kTraining, "checkpoint: {directory: text.txt/out}\n"),
              ElementsAre("job.yaml:5: checkpoint.directory: text.txt is not a folder"));

  ASSERT_OK_AND_ASSIGN(auto claim, checkpoint::Claim(folder_.Path("tiny"), "id", "job \"other\""));
  EXPECT_THAT(Check(kName, kModel, kData, kTraining),
              ElementsAre("job.yaml:1: checkpoint.directory: tiny is in use by job \"other\"; stop "
                          "that job or end that process, or choose another directory"));
  claim.reset();
  EXPECT_THAT(Check(kName, kModel, kData, kTraining), IsEmpty());
}

TEST_F(PreflightTest, ResumesWhenOnlyTrainingSettingsChange) {
  SaveTheUsualJob();
  std::filesystem::rename(folder_.Path("text.txt"), folder_.Path("moved.txt"));
  EXPECT_THAT(Check(R"(name: renamed
model: {num_layers: 1, hidden_size: 8, num_attention_heads: 2, moe: {aux_loss_coeff: 0}}
data: {sources: [{path: moved.txt, weight: 3}], sequence_length: 10, split: [0.9, 0.1, 0]}
training: {steps: 50, global_batch_size: 8, micro_batch_size: 1}
optimizer: {learning_rate: 1}
parallelism: {data: 4, expert: 2, zero_stage: 0}
precision: {dtype: bf16}
checkpoint: {directory: tiny}
)"),
              ElementsAre(::testing::HasSubstr(
                  "note: training.global_batch_size: changes from the checkpoint's")));
  EXPECT_EQ(findings_.checkpoint_step, 50);
  EXPECT_OK(CheckResumable(job_, manifest_.data(), manifest_));
}

TEST_F(PreflightTest, ARunOfT5KeepsItsCorruptionButNotItsValidationSources) {
  constexpr std::string_view kT5 =
      "model: {architecture: t5, num_layers: 1, hidden_size: 8, num_attention_heads: 2}\n";
  constexpr std::string_view kText = "data: {sources: [{path: text.txt}], shuffle: false, ";
  ASSERT_THAT(Check(kName, kT5, kText, "}\n", kTraining), IsEmpty());
  Save();
  EXPECT_THAT(Check(kName, kT5, kText,
                    "decoder_length: 99, validation_sources: [{path: text.txt}]}\n", kTraining),
              IsEmpty());
  EXPECT_THAT(
      Check(kName, kT5, kText,
            "span_corruption: {mean_span_length: 2}, special_tokens: {decoder_start: 0}}\n",
            kTraining, "seed: 5\n"),
      ElementsAre(kResumeNote, HasSubstr("mean_span_length: is 2, but the checkpoint has 3"),
                  HasSubstr("decoder_start: is 0, but the checkpoint has 256"),
                  HasSubstr("seed: is 5, but the checkpoint has 1234")));
}

TEST_F(PreflightTest, WarnsOfDataThatGoesUnused) {
  folder_.Write("v.jsonl", "{\"text\": \"long enough to make a sample\"}\n{\n[]\n");
  EXPECT_THAT(
      Check(kName, kModel, kTraining,
            "data: {sources: [{path: text.txt}], sequence_length: 10, split: [99, 0, 0.5],\n"
            "  validation_sources: [{path: v.jsonl}], skip_bad_lines: true}\n"),
      ElementsAre(HasSubstr("warning: data.split: the test split holds no whole sample"),
                  HasSubstr("validation_sources[0].path: skips 2 bad lines, first v.jsonl:2")));
}

TEST_F(PreflightTest, ListsEveryDifferenceFromTheCheckpoint) {
  SaveTheUsualJob();
  folder_.Write("text.txt", std::string(1009, 'b'));
  EXPECT_THAT(
      Check(R"(name: tiny
model: {num_layers: 2, hidden_size: 8, num_attention_heads: 2, rope_theta: 500}
data: {sources: [{path: text.txt}], sequence_length: 12, split: [80, 20]}
training: {steps: 49}
seed: 7
)"),
      ElementsAre(kResumeNote, "job.yaml:2: model.num_layers: is 2, but the checkpoint has 1",
                  "job.yaml:2: model.rope_theta: is 500, but the checkpoint has 10000",
                  "job.yaml:3: data.sequence_length: is 12, but the checkpoint has 10",
                  "job.yaml:3: data.split: is [80, 20, 0], but the checkpoint has [90, 10, 0]",
                  "job.yaml:3: data.sources: data.sources[0] has the same size but other content" +
                      kBlendHint,
                  "job.yaml:4: training.steps: is 49, but the checkpoint is at step 50",
                  "job.yaml:5: seed: is 7, but the checkpoint has 1234"));
  EXPECT_THAT(CheckResumable(job_, manifest_.data(), manifest_),
              testing::FailsWith("directory:\nmodel.num_layers: is 2, but the checkpoint has 1\n"));
}

TEST_F(PreflightTest, ABlendMustKeepItsProportions) {
  const auto blend = [](int first, int second) {
    return absl::StrCat("data: {sources: [{path: text.txt, weight: ", first,
                        "}, {path: text.txt, weight: ", second, "}], shuffle: false}\n");
  };
  ASSERT_THAT(Check(kName, kModel, blend(1, 3), kTraining), IsEmpty());
  Save();
  EXPECT_THAT(Check(kName, kModel, blend(2, 6), kTraining, "seed: 7\n"), IsEmpty());
  EXPECT_THAT(Check(kName, kModel, blend(1, 1), kTraining),
              ElementsAre(kResumeNote,
                          "job.yaml:3: data.sources: the weights are [1, 1], but the "
                          "checkpoint has [1, 3]" +
                              kBlendHint));
  EXPECT_THAT(Check(kName, kModel, blend(1, 1), kTraining, "checkpoint: {allow_new_blend: true}\n"),
              IsEmpty());
}

TEST_F(PreflightTest, NamesADamagedCheckpoint) {
  SaveTheUsualJob();
  const std::string shard = "tiny/attempt-0001/step-00000050/" + checkpoint::ModelFile(0);
  std::filesystem::resize_file(folder_.Path(shard), 100);
  EXPECT_THAT(Check(kName, kModel, kData, kTraining),
              ElementsAre(StartsWith("job.yaml:1: checkpoint.directory: " + shard + " is damaged"),
                          ::testing::HasSubstr("no whole checkpoint is left")));
}

TEST_F(PreflightTest, CheckpointsStayOutOfAModelsFolder) {
  folder_.Write("tiny/config.json", "{}");
  EXPECT_THAT(Check(kName, kModel, kData, kTraining),
              ElementsAre(::testing::HasSubstr("tiny holds a Hugging Face model")));
}

TEST_F(PreflightTest, ACheckpointWinsOverAnInitFromThatHasGone) {
  SaveTheUsualJob();
  constexpr std::string_view kTune = "name: tune\nmodel: {init_from: tiny}\n";
  ASSERT_THAT(Check(kTune, kData, kTraining), IsEmpty());
  EXPECT_EQ(job_.model().hidden_size(), 8);
  EXPECT_EQ(job_.model().moe().z_loss_coeff(), 0.5);
  EXPECT_EQ(findings_.checkpoint_step, std::nullopt);
  Save();

  std::filesystem::remove_all(folder_.Path("tiny"));
  EXPECT_THAT(Check(kTune, kData, kTraining),
              ElementsAre("job.yaml:2: note: model.init_from: tiny holds no model, but the job "
                          "resumes from its checkpoint"));
  EXPECT_EQ(job_.model().hidden_size(), 8);
  EXPECT_EQ(findings_.checkpoint_step, 50);
}

TEST_F(PreflightTest, ACheckpointThatNamesNoMtpDepthHasNone) {
  ASSERT_THAT(Check(kName, kModel, kData, kTraining), IsEmpty());
  job_.mutable_model()->clear_mtp();
  Save();
  EXPECT_THAT(Check(kName, kModel, kData, kTraining), IsEmpty());
  EXPECT_THAT(
      Check(kName, absl::StrReplaceAll(kModel, {{"moe:", "mtp: {depth: 1}, moe:"}}), kData,
            kTraining),
      ElementsAre(kResumeNote, "job.yaml:2: model.mtp.depth: is 1, but the checkpoint has 0"));
  EXPECT_THAT(Check("name: tune\nmodel: {init_from: tiny}\n", kData, kTraining), IsEmpty());
  EXPECT_THAT(
      Check("name: tune\nmodel: {init_from: tiny, mtp: {depth: 1}}\n", kData, kTraining),
      ElementsAre(
          "job.yaml:2: model.mtp.depth: is 1, but the model in init_from has 0; remove this key"));
}

TEST_F(PreflightTest, ATraceHarmsNoInput) {
  const auto check = [&](std::string_view file) {
    return Check(kName, kModel, kData, kTraining, "trace: {step: 7, file: ", file, "}\n");
  };
  EXPECT_THAT(check("trace.json"), IsEmpty());
  EXPECT_THAT(check("tiny/trace.json"), IsEmpty());
  EXPECT_THAT(check("text.txt"),
              ElementsAre(HasSubstr("would overwrite the job's input text.txt")));
  EXPECT_THAT(check("job.yaml"),
              ElementsAre(HasSubstr("would overwrite the job's input job.yaml")));
  EXPECT_THAT(check("absent/trace.json"), ElementsAre(HasSubstr("cannot write to absent/")));
  EXPECT_THAT(check("tiny"), ElementsAre(HasSubstr("is a folder")));

  SaveTheUsualJob();
  EXPECT_THAT(check("trace.json"), ElementsAre(HasSubstr("the job resumes after step 50")));
  EXPECT_THAT(check("tiny/attempt-0001/step-00000050/manifest.json"),
              ::testing::Contains(HasSubstr("lies among the job's checkpoints")));
}

TEST_F(PreflightTest, InitFromMustHoldWeights) {
  folder_.Write("hf/config.json", R"({"model_type": "mixtral", "num_hidden_layers": 1})");
  EXPECT_THAT(
      Check(kName, "model: {init_from: hf, moe: {aux_loss_coeff: 0}}\n", kData, kTraining),
      ElementsAre(StartsWith("job.yaml:2: model.init_from: hf has neither model.safetensors")));

  // Even a job that spells out the whole shape never falls back to random weights.
  std::filesystem::remove_all(folder_.Path("hf"));
  problems_ = spec::Problems();
  CheckFiles(spec::Resolve(job_, problems_), problems_);
  EXPECT_THAT(Lines(), ElementsAre(AllOf(StartsWith("model.init_from: "), HasSubstr("hf"))));
}

}  // namespace
}  // namespace baton::preflight
