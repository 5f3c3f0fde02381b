#include "checkpoint/reader.h"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>

#include "absl/strings/str_replace.h"
#include "base/file_faults.h"
#include "checkpoint/initial_weights.h"
#include "checkpoint/manifest.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/testing.h"

namespace baton::checkpoint {
namespace {

using ::baton::testing::FailsWith;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class CheckpointTest : public ::testing::Test {
 protected:
  CheckpointTest() { std::filesystem::create_directory(AttemptPath(id_.directory, id_.attempt)); }

  std::string File(std::string_view name) const { return JoinPath(id_.Path(), name); }
  std::string Contents(std::string_view name) { return *files_.ReadAll(File(name)); }
  void Replace(std::string_view name, std::string_view contents) const {
    std::ofstream(File(name)) << contents;
  }

  testing::ScratchDirectory scratch_;
  testing::FaultyFileSystem files_;
  const CheckpointId id_ = {scratch_.path(), 1, 7};
};

TEST_F(CheckpointTest, AnyLayoutLoadsAnyOthers) {
  const std::vector<Layout> layouts = {{1, 1}, {2, 2}, {3, 1}, {4, 4}, {14, 2}};
  CheckpointId id = id_;
  for (const Layout saved : layouts) {
    for (const int64_t max_piece_elements : {2, 20, 1000}) {
      ++id.step;
      ASSERT_OK(Save(id, saved, files_, max_piece_elements));
      for (const Layout loaded : layouts) ASSERT_OK(LoadAndCompare(id.Path(), loaded));
    }
  }
}

TEST_F(CheckpointTest, ReadsOnlyThePiecesThatABoxNeeds) {
  ASSERT_OK(Save(id_, {}, files_, /*max_piece_elements=*/32));
  ASSERT_OK_AND_ASSIGN(const auto reader, Reader::Open(scratch_.path(), files_));
  const auto parameter = Parameter("layers.0.moe.gate_up");
  const Box columns = {{2, 0, 1, 1}, {1, 2, 3, 2}};
  std::vector<float> values(columns.elements());
  const int64_t before = files_.bytes_read();
  ASSERT_OK(reader->Read(parameter, columns, values.data()));
  EXPECT_EQ(values, Values(parameter, v1::TENSOR_KIND_WEIGHT, columns, 7));
  EXPECT_EQ(files_.bytes_read() - before, reader->manifest().shards(0).header_size() + 30 * 4);
}

TEST_F(CheckpointTest, KeepsThePositionTheJobAndTheHistory) {
  v1::CheckpointManifest manifest = TinyManifest(7);
  manifest.mutable_job()->mutable_optimizer()->set_learning_rate(0.1 + 0.2);
  manifest.mutable_data()->add_sources()->set_tokens(int64_t{1} << 60);
  History steps;
  steps.Add(testing::ParseProto<v1::StepMetrics>(
      "step: 1 lm_loss: 0.1 grad_norm: inf expert_load { tokens: 3 } fp8_errors { output: 0.5 }"));
  ASSERT_OK(Commit(id_, manifest, *WriteRanks(id_, {}), steps));
  EXPECT_THAT(*files_.List(scratch_.Path("attempt-0001/step-00000007")),
              ElementsAre("manifest.json", "metrics.binpb", "model-00000.safetensors",
                          "optimizer-00000.safetensors"));

  ASSERT_OK_AND_ASSIGN(const auto reader, Reader::Open(scratch_.path()));
  EXPECT_EQ(reader->path(), id_.Path());
  EXPECT_EQ(reader->manifest().format_version(), 1);
  EXPECT_EQ(reader->manifest().step(), 7);
  EXPECT_EQ(reader->manifest().optimizer_steps(), 6);
  EXPECT_EQ(reader->manifest().samples_consumed(), 84);
  EXPECT_EQ(reader->manifest().job().SerializeAsString(), manifest.job().SerializeAsString());
  EXPECT_EQ(reader->manifest().data().sources(0).tokens(), int64_t{1} << 60);
  ASSERT_OK_AND_ASSIGN(const v1::MetricsHistory history, reader->ReadHistory());
  EXPECT_EQ(history.steps(0).lm_loss(), 0.1);
  EXPECT_TRUE(std::isinf(history.steps(0).grad_norm()));
  EXPECT_THAT(history.steps(0).expert_load(), IsEmpty());
  EXPECT_THAT(history.steps(0).fp8_errors(), IsEmpty());
}

TEST_F(CheckpointTest, CommitsNoManifestThatAReaderWouldRefuse) {
  v1::CheckpointManifest manifest = TinyManifest(7);
  manifest.set_samples_consumed(-1);
  EXPECT_THAT(Commit(id_, manifest, *WriteRanks(id_, {}), {}),
              testing::FailsWith("not committing"));
  EXPECT_FALSE(files_.Exists(JoinPath(id_.Path(), kManifestFile)));
}

TEST_F(CheckpointTest, ShardsAreSafetensorsWithGlobalNames) {
  ASSERT_OK(Save(id_, {2, 2}));
  const std::string path = File("model-00001.safetensors");
  ASSERT_OK_AND_ASSIGN(const auto tensors, ListSafetensors(path, files_));
  const auto down =
      std::ranges::find(tensors, "layers.0.moe.down/weight@2,0,0", &StoredTensor::name);
  ASSERT_NE(down, tensors.end());
  EXPECT_THAT(down->shape, ElementsAre(2, 3, 5));
  std::vector<float> values(30);
  ASSERT_OK(ReadAsFloat(**files_.Open(path), *down, 0, 30, values.data()));
  EXPECT_EQ(values, Values(Parameter("layers.0.moe.down"), v1::TENSOR_KIND_WEIGHT,
                           {{2, 0, 0}, {2, 3, 5}}, 7));
}

TEST_F(CheckpointTest, WeightsLoadWithTheOptimizerFilesDeleted) {
  ASSERT_OK(Save(id_, {2, 2}));
  for (const int rank : {0, 1}) ASSERT_OK(files_.Remove(File(OptimizerFile(rank))));
  v1::JobSpec job = TinyManifest(7).job();
  job.mutable_model()->set_init_from(scratch_.path());
  ASSERT_OK_AND_ASSIGN(const auto weights, OpenInitialWeights(job));
  const auto parameter = Parameter("layers.0.moe.down");
  std::vector<float> values(parameter.elements());
  ASSERT_OK(weights->Read(parameter, Box::Whole(parameter.shape), values.data()));
  EXPECT_EQ(values, Values(parameter, v1::TENSOR_KIND_WEIGHT, Box::Whole(parameter.shape), 7));
  ASSERT_OK_AND_ASSIGN(const auto reader, Reader::Open(id_.Path()));
  EXPECT_THAT(reader->CheckFiles(/*with_optimizer=*/true), FailsWith("load_optimizer: false"));
  EXPECT_OK(reader->CheckFiles(/*with_optimizer=*/false));
}

TEST_F(CheckpointTest, AValueThatIsNotFiniteIsNeverWritten) {
  for (const float bad : {std::nanf(""), -std::numeric_limits<float>::infinity()}) {
    for (const int place : {0, 63, 64, 129}) {
      std::vector<float> values(130, std::numeric_limits<float>::max());
      values[place] = bad;
      const TensorSlice slice = {
          "w", v1::TENSOR_KIND_WEIGHT, {130}, Box::Whole({130}), values.data()};
      EXPECT_THAT(WriteShards(id_, 0, {slice}), FailsWith("the weight of w is not finite"));
    }
  }
  EXPECT_FALSE(files_.Exists(id_.Path()));
}

TEST_F(CheckpointTest, InitFromNeverFallsBackOrDropsAWeight) {
  v1::JobSpec job = TinyManifest(7).job();
  job.mutable_model()->set_init_from(scratch_.Path("mistyped"));
  EXPECT_THAT(OpenInitialWeights(job), FailsWith("mistyped: No such file"));
  job.mutable_model()->set_init_from(scratch_.path());
  EXPECT_THAT(OpenInitialWeights(job), FailsWith("holds no checkpoint"));
  ASSERT_OK(Save(id_));
  job.mutable_model()->set_tie_embeddings(true);
  EXPECT_THAT(OpenInitialWeights(job), FailsWith("holds output, which the model would drop"));
  job.mutable_model()->set_vocab_size(6);
  EXPECT_THAT(OpenInitialWeights(job),
              FailsWith("embedding as [5, 3], and the model needs [6, 3]"));
}

TEST_F(CheckpointTest, CommitsOnlyAnExactCover) {
  ASSERT_OK_AND_ASSIGN(const auto shards, WriteRanks(id_, {2, 2}));
  const auto commit = [&](const std::vector<v1::RankShards>& ranks) {
    return Commit(id_, TinyManifest(7), ranks, {});
  };
  EXPECT_THAT(commit({shards[0]}), FailsWith("exp_avg of embedding: only 7 of its 15 elements"));
  v1::RankShards again = shards[1];
  EXPECT_THAT(commit({shards[0], shards[1], again}), FailsWith("model-00001.safetensors twice"));
  again.mutable_files(0)->set_name(ModelFile(2));
  again.mutable_files(1)->set_name(OptimizerFile(2));
  EXPECT_THAT(commit({shards[0], shards[1], again}), FailsWith("is stored twice"));
  EXPECT_THAT(commit({}), FailsWith("no rank wrote the weight of embedding [5, 3]"));
  ASSERT_OK(files_.Remove(File(ModelFile(1))));
  EXPECT_THAT(commit(shards), FailsWith("every node must see the same checkpoint directory"));
  EXPECT_EQ(*FindLatest(scratch_.path()), std::nullopt);
}

TEST_F(CheckpointTest, AFailedWriteLeavesNoFileAndASecondReplacesNone) {
  files_.set_disk_full(true);
  EXPECT_THAT(Save(id_, {}, files_), FailsWith("model-00000.safetensors: No space left"));
  EXPECT_THAT(*files_.List(id_.Path()), IsEmpty());
  ASSERT_OK(Save(id_));
  EXPECT_THAT(Save(id_, {2, 2}), FailsWith("File exists"));
  EXPECT_OK(LoadAndCompare(id_.Path()));
}

TEST_F(CheckpointTest, NamesAnyFileThatIsCutOrHasAFlippedBit) {
  ASSERT_OK(Save(id_, {2, 2}));
  ASSERT_OK_AND_ASSIGN(const auto names, files_.List(id_.Path()));
  for (const std::string& name : names) {
    const std::string good = Contents(name);
    Replace(name, good.substr(0, good.size() - 3));
    EXPECT_THAT(LoadAndCompare(id_.Path()), FailsWith(File(name) + " is damaged"));
    if (const auto reader = Reader::Open(id_.Path()); reader.ok()) {
      EXPECT_THAT((*reader)->CheckFiles(true), FailsWith(File(name) + " is damaged"));
    }
    for (size_t byte = 0; byte < good.size(); byte += 1 + good.size() / 23) {
      std::string bad = good;
      bad[byte] = static_cast<char>(bad[byte] ^ 1 << byte % 8);
      Replace(name, bad);
      EXPECT_THAT(LoadAndCompare(id_.Path()), FailsWith(File(name) + " is damaged")) << byte;
    }
    Replace(name, good);
  }
}

TEST_F(CheckpointTest, RefusesWhatANewerBatonWrote) {
  ASSERT_OK(Save(id_));
  const std::string good = Contents(kManifestFile);
  Replace(kManifestFile, R"({"step": {"new": "shape"}, "unheard_of": 1, "format_version": 2})");
  EXPECT_THAT(Reader::Open(scratch_.path()),
              FailsWith("has format version 2, and this Baton reads up to 1"));

  const std::string body = absl::StrReplaceAll(good.substr(0, good.rfind("\"manifest_crc32c\"")),
                                               {{"\"qk_norm\"", "\"later_setting\""}});
  Replace(kManifestFile, absl::StrCat(body, "\"manifest_crc32c\": ", Crc32c(body), "\n}\n"));
  EXPECT_THAT(Reader::Open(scratch_.path()), FailsWith("a field that this Baton does not know"));
}

// Spelled out as docs/formats.md gives it. Every release must read it.
TEST_F(CheckpointTest, ReadsFormatVersionOne) {
  const std::string header = std::string("\x40\0\0\0\0\0\0\0", 8) +
                             R"({"g/weight@0":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}} )";
  const std::string data("\0\0\x80\x3f\0\0\0\xc0", 8);
  const std::string body = absl::StrCat(
      R"({"format_version": 1, "attempt": 1, "step": "7", "optimizer_steps": "6",
          "samples_consumed": "84", "job": {"name": "old"},
          "data": {"sources": [{"documents": "1", "tokens": "9", "crc32c": 5}]},
          "history": {"name": "metrics.binpb"},
          "shards": [{"name": "model-00000.safetensors", "size": "80", "header_size": "72",
                      "header_crc32c": )",
      Crc32c(header), R"(, "pieces": [{"name": "g", "kind": "TENSOR_KIND_WEIGHT",
          "global_shape": ["2"], "offsets": ["0"], "shape": ["2"], "file_offset": "72",
          "crc32c": )",
      Crc32c(data), "}]}], ");
  scratch_.Write("old/model-00000.safetensors", header + data);
  scratch_.Write("old/manifest.json",
                 absl::StrCat(body, R"("manifest_crc32c": )", Crc32c(body), "}"));

  EXPECT_EQ(Crc32c("123456789"), 0xE3069283);
  ASSERT_OK_AND_ASSIGN(const auto reader, Reader::Open(scratch_.Path("old")));
  std::vector<float> values(2);
  ASSERT_OK(reader->Read({.name = "g", .role = Role::kFinalNorm, .shape = {2}}, Box::Whole({2}),
                         values.data()));
  EXPECT_THAT(values, ElementsAre(1, -2));
}

}  // namespace
}  // namespace baton::checkpoint
