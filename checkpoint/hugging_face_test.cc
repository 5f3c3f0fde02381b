#include "checkpoint/hugging_face.h"

#include <filesystem>
#include <limits>
#include <map>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/file_faults.h"
#include "checkpoint/initial_weights.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/testing.h"

namespace baton::checkpoint {
namespace {

using ::baton::testing::FailsWith;
using ::testing::ElementsAre;

// Element i holds base + i.
struct Tensor {
  std::vector<int64_t> shape;
  int base = 0;
};
using Tensors = std::map<std::string, Tensor>;

// TinyModel's tensors. `experts` names gate, up and down, and is empty for fused ones.
Tensors TinyTensors(const std::string& block, const std::vector<std::string>& experts) {
  const std::string layer = "model.layers.0.";
  Tensors tensors = {{"model.embed_tokens.weight", {{5, 3}, 100}},
                     {layer + "input_layernorm.weight", {{3}, 200}},
                     {layer + "self_attn.q_proj.weight", {{8, 3}, 300}},
                     {layer + "self_attn.k_proj.weight", {{4, 3}, 400}},
                     {layer + "self_attn.v_proj.weight", {{4, 3}, 500}},
                     {layer + "self_attn.q_norm.weight", {{2}, 600}},
                     {layer + "self_attn.k_norm.weight", {{2}, 700}},
                     {layer + "self_attn.o_proj.weight", {{3, 8}, 800}},
                     {layer + "post_attention_layernorm.weight", {{3}, 900}},
                     {layer + block + ".gate.weight", {{4, 3}, 1000}},
                     {"model.norm.weight", {{3}, 4000}},
                     {"lm_head.weight", {{5, 3}, 5000}}};
  const std::string prefix = layer + block + ".experts.";
  if (experts.empty()) {
    tensors[prefix + "gate_up_proj"] = {{4, 10, 3}, 2000};
    tensors[prefix + "down_proj"] = {{4, 3, 5}, 3000};
    return tensors;
  }
  for (int e = 0; e < 4; ++e) {
    tensors[absl::StrCat(prefix, e, ".", experts[0], ".weight")] = {{5, 3}, 2000 + 30 * e};
    tensors[absl::StrCat(prefix, e, ".", experts[1], ".weight")] = {{5, 3}, 2015 + 30 * e};
    tensors[absl::StrCat(prefix, e, ".", experts[2], ".weight")] = {{3, 5}, 3000 + 15 * e};
  }
  return tensors;
}

Tensors Mixtral() { return TinyTensors("block_sparse_moe", {"w1", "w3", "w2"}); }

std::string Serialize(const Tensors& tensors) {
  std::vector<StoredTensor> stored;
  std::vector<float> values;
  for (const auto& [name, tensor] : tensors) {
    stored.push_back({.name = name, .dtype = "F32", .shape = tensor.shape});
    for (int i = 0; i < Box::Whole(tensor.shape).elements(); ++i) {
      values.push_back(static_cast<float>(tensor.base + i));
    }
  }
  return LayOutSafetensors(absl::MakeSpan(stored), {{"quoted \"\n", "\\"}})
      .append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
}

std::string WithHeader(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

std::vector<float> ReadBox(const WeightSource& weights, std::string_view name, const Box& box) {
  std::vector<float> values(box.elements());
  EXPECT_OK(weights.Read(Parameter(name), box, values.data()));
  return values;
}

class HuggingFaceTest : public ::testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<WeightSource>> Open() {
    return OpenHuggingFace(scratch_.path(), model_, files_);
  }
  absl::StatusOr<std::unique_ptr<WeightSource>> Open(const Tensors& tensors) {
    scratch_.Write("model.safetensors", Serialize(tensors));
    return Open();
  }

  testing::ScratchDirectory scratch_;
  testing::FaultyFileSystem files_;
  v1::Model model_ = TinyModel();
};

TEST_F(HuggingFaceTest, MapsEveryNamingToTheSameParameters) {
  const std::map<std::string, int> bases = {{"embedding", 100},
                                            {"layers.0.attention.norm", 200},
                                            {"layers.0.attention.query_norm", 600},
                                            {"layers.0.attention.key_norm", 700},
                                            {"layers.0.attention.output", 800},
                                            {"layers.0.moe.norm", 900},
                                            {"layers.0.moe.router", 1000},
                                            {"layers.0.moe.gate_up", 2000},
                                            {"layers.0.moe.down", 3000},
                                            {"final_norm", 4000},
                                            {"output", 5000}};
  for (const Tensors& tensors :
       {Mixtral(), TinyTensors("mlp", {"gate_proj", "up_proj", "down_proj"}),
        TinyTensors("mlp", {}), TinyTensors("block_sparse_moe", {})}) {
    ASSERT_OK_AND_ASSIGN(const auto weights, Open(tensors));
    for (const auto& [name, base] : bases) {
      std::vector<float> expected(Parameter(name).elements());
      std::iota(expected.begin(), expected.end(), base);
      EXPECT_EQ(ReadBox(*weights, name, Box::Whole(Parameter(name).shape)), expected) << name;
    }
    // The first column: two query heads, a key and a value, for each of two KV heads.
    EXPECT_THAT(ReadBox(*weights, "layers.0.attention.qkv", {{0, 0, 0, 0}, {2, 4, 2, 1}}),
                ElementsAre(300, 303, 306, 309, 400, 403, 500, 503,  //
                            312, 315, 318, 321, 406, 409, 506, 509));
  }
}

TEST_F(HuggingFaceTest, ReadsOnlyTheBytesOfTheBox) {
  ASSERT_OK_AND_ASSIGN(const auto weights, Open(Mixtral()));
  const int64_t before = files_.bytes_read();
  EXPECT_THAT(ReadBox(*weights, "layers.0.moe.gate_up", {{3, 0, 4, 1}, {1, 2, 1, 2}}),
              ElementsAre(2103, 2104, 2118, 2119));
  EXPECT_EQ(files_.bytes_read() - before, 16);
}

TEST_F(HuggingFaceTest, FollowsTheShardIndex) {
  std::vector<std::string> entries;
  for (const auto& [name, tensor] : Mixtral()) {
    const std::string file = absl::StrCat("model-", tensor.base, ".safetensors");
    scratch_.Write(file, Serialize({{name, tensor}}));
    entries.push_back(absl::StrFormat(R"("%s": "%s")", name, file));
  }
  scratch_.Write("model.safetensors.index.json", absl::StrCat(R"({"metadata": {}, "weight_map": {)",
                                                              absl::StrJoin(entries, ","), "}}"));
  scratch_.Write("config.json", "{}");
  v1::JobSpec job;
  *job.mutable_model() = model_;
  job.mutable_model()->set_init_from(scratch_.path());
  ASSERT_OK_AND_ASSIGN(const auto weights, OpenInitialWeights(job));
  EXPECT_THAT(ReadBox(*weights, "final_norm", Box::Whole({3})), ElementsAre(4000, 4001, 4002));

  std::filesystem::remove(scratch_.Path("model-400.safetensors"));
  EXPECT_THAT(Open(), FailsWith("model-400.safetensors: No such file"));
  scratch_.Write("model.safetensors.index.json", R"({"weight_map": )");
  EXPECT_THAT(Open(), FailsWith("model.safetensors.index.json is damaged"));
  scratch_.Write("model.safetensors.index.json", R"({"weight_map": {"a": "../b.safetensors"}})");
  EXPECT_THAT(Open(), FailsWith("shards must lie beside their index"));
}

TEST_F(HuggingFaceTest, ListsEveryMismatch) {
  Tensors tensors = Mixtral();
  tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = {{1}};
  EXPECT_OK(Open(tensors));
  tensors.erase("lm_head.weight");
  tensors["model.norm.weight"].shape = {4};
  tensors["model.layers.0.self_attn.q_proj.bias"] = {{8}};
  const absl::Status status = Open(tensors).status();
  EXPECT_THAT(status, FailsWith("lacks tensors: lm_head.weight\n"));
  EXPECT_THAT(status, FailsWith("model.norm.weight is [4], not [3]\n"));
  EXPECT_THAT(status, FailsWith("would drop: model.layers.0.self_attn.q_proj.bias"));

  scratch_.Write("model.safetensors", absl::StrReplaceAll(Serialize(Mixtral()), {{"F32", "I32"}}));
  EXPECT_THAT(Open(), FailsWith("model.embed_tokens.weight is I32"));
}

TEST_F(HuggingFaceTest, ATiedWeightMayHaveEitherNameOrBoth) {
  model_.set_tie_embeddings(true);
  Tensors both = Mixtral();
  EXPECT_THAT(Open(both), FailsWith("lm_head.weight differs from model.embed_tokens.weight"));
  both["lm_head.weight"].base = 100;
  for (const std::string absent : {"", "lm_head.weight", "model.embed_tokens.weight"}) {
    Tensors tensors = both;
    tensors.erase(absent);
    ASSERT_OK_AND_ASSIGN(const auto weights, Open(tensors));
    EXPECT_THAT(ReadBox(*weights, "embedding", {{1, 0}, {1, 3}}), ElementsAre(103, 104, 105));
  }
}

TEST_F(HuggingFaceTest, ExplainsAFolderWithoutUsableWeights) {
  EXPECT_THAT(Open(), FailsWith("has neither model.safetensors nor"));
  scratch_.Write("pytorch_model.bin", "");
  EXPECT_THAT(Open(), FailsWith("pickled weights such as pytorch_model.bin"));
  scratch_.Write("model.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n");
  EXPECT_THAT(Open(), FailsWith("model.safetensors is a git-lfs pointer"));
}

TEST_F(HuggingFaceTest, WidensSixteenBitFloatsExactly) {
  const std::vector<uint16_t> bits = {0x3c00, 0xc100, 0x0001, 0x7bff, 0xfc00};
  const auto widen = [&](const std::string& dtype) {
    const std::string path = scratch_.Write(
        "t", WithHeader(R"({"t":{"dtype":")" + dtype + R"(","shape":[5],"data_offsets":[0,10]}})",
                        std::string(reinterpret_cast<const char*>(bits.data()), 10)));
    std::vector<float> values(5);
    EXPECT_OK(ReadAsFloat(**files_.Open(path), ListSafetensors(path, files_)->front(), 0, 5,
                          values.data()));
    return values;
  };
  EXPECT_THAT(widen("F16"),
              ElementsAre(1, -2.5, 0x1p-24, 65504, -std::numeric_limits<float>::infinity()));
  EXPECT_THAT(widen("BF16"), ElementsAre(0x1p-7, -8, 0x1p-133, 0x1.fep120, -0x1p121));
}

TEST_F(HuggingFaceTest, NamesADamagedSafetensorsFile) {
  const auto list = [&](const std::string& bytes) {
    return ListSafetensors(scratch_.Write("t", bytes), files_);
  };
  const auto with = [&](const std::string& fields) {
    return list(WithHeader(R"({"x":{"dtype":"F32",)" + fields + "}}", std::string(8, '\0')));
  };
  EXPECT_OK(with(R"("shape":[2],"data_offsets":[0,8])"));
  EXPECT_THAT(with(R"("shape":[3],"data_offsets":[0,12])"), FailsWith("x ends 4 bytes after"));
  EXPECT_THAT(with(R"("shape":[3],"data_offsets":[0,8])"), FailsWith("do not match its shape"));
  EXPECT_THAT(with(R"("shape":[4611686018427387906],"data_offsets":[0,8])"),
              FailsWith("do not match its shape"));
  EXPECT_THAT(with(R"("shape":[-2,-1],"data_offsets":[0,8])"), FailsWith("x has no valid"));
  EXPECT_THAT(with(R"("shape":[2],"data_offsets":[8,0])"), FailsWith("x has no valid"));
  EXPECT_THAT(with(R"("shape":[1],"data_offsets":[4,8])"), FailsWith("overlap or leave a gap"));
  EXPECT_THAT(with("oops"), FailsWith("header is not a JSON object"));
  EXPECT_THAT(list("<!DOCTYPE html>"), FailsWith("its header claims"));
  const std::string good = Serialize({{"x", {{2}}}});
  for (size_t size = 0; size < good.size(); ++size) {
    EXPECT_THAT(list(good.substr(0, size)), FailsWith("/t is not a whole safetensors file"));
  }
}

}  // namespace
}  // namespace baton::checkpoint
