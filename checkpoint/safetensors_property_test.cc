#include <filesystem>

#include "absl/strings/str_join.h"
#include "base/damage.h"
#include "checkpoint/hugging_face.h"
#include "checkpoint/hugging_face_names.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/testing.h"

namespace baton::checkpoint {
namespace {

using ::baton::testing::Damage;
using ::baton::testing::FailsWith;
using ::baton::testing::ForEachSeed;
using ::baton::testing::MemoryLimit;
using ::testing::HasSubstr;

constexpr char kFile[] = "model.safetensors";
constexpr char kIndex[] = "model.safetensors.index.json";

std::string Assemble(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

// A Hugging Face folder of TinyModel.
class SafetensorsPropertyTest : public ::testing::Test {
 protected:
  SafetensorsPropertyTest() {
    std::vector<StoredTensor> stored;
    std::vector<std::string> entries;
    for (const auto& parameter : DeclareParameters(model_)) {
      for (const HuggingFaceTensor& tensor :
           HuggingFaceTensors(parameter, model_, {"mlp", HuggingFaceNaming::Experts::kNamed})) {
        stored.push_back({.name = tensor.name, .dtype = "F32", .shape = tensor.shape});
        entries.push_back(absl::StrCat("\"", tensor.name, "\": \"part-1.safetensors\""));
        const std::vector<float> values =
            Values(parameter, v1::TENSOR_KIND_WEIGHT, tensor.place, 0);
        data_.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
      }
    }
    header_ = LayOutSafetensors(absl::MakeSpan(stored), {{"format", "pt"}}).substr(8);
    index_ = absl::StrCat(R"({"metadata": {"total_size": 1000}, "weight_map": {)",
                          absl::StrJoin(entries, ", "), "}}");
  }

  std::string Write(std::string_view name, std::string_view contents) const {
    testing::ReplaceFile(scratch_.Path(name), contents);
    return scratch_.Path(name);
  }

  // Returns whether the folder was accepted.
  bool ExpectErrorOrTheRightWeights() const {
    const auto weights = OpenHuggingFace(scratch_.path(), model_);
    if (!weights.ok()) {
      EXPECT_THAT(weights.status().message(), HasSubstr(scratch_.path()));
      return false;
    }
    for (const auto& parameter : DeclareParameters(model_)) {
      const Box box = Box::Whole(parameter.shape);
      std::vector<float> values(box.elements());
      EXPECT_OK((*weights)->Read(parameter, box, values.data()));
      EXPECT_EQ(values, Values(parameter, v1::TENSOR_KIND_WEIGHT, box, 0)) << parameter.name;
    }
    return true;
  }

  testing::ScratchDirectory scratch_;
  v1::Model model_ = TinyModel();
  std::string header_;
  std::string data_;
  std::string index_;
};

// The format has no checksum, so a changed value cannot be noticed, and these leave values alone.
TEST_F(SafetensorsPropertyTest, ADamagedHeaderGivesAnErrorOrTheRightWeights) {
  Write(kFile, Assemble(header_, data_));
  ASSERT_TRUE(ExpectErrorOrTheRightWeights());
  ForEachSeed(4000, [&](Damage& damage) {
    const std::string files[] = {damage.Bytes(Assemble(header_, "")) + data_,
                                 Assemble(damage.Bytes(header_), data_),
                                 Assemble(damage.Digits(header_), data_)};
    Write(kFile, damage.OneOf(files));
    ExpectErrorOrTheRightWeights();
  });
}

TEST_F(SafetensorsPropertyTest, AWrongLengthIsAlwaysRefused) {
  const std::string good = Assemble(header_, data_);
  ForEachSeed(600, [&](Damage& damage) {
    const int64_t length = damage.Number(std::ssize(header_));
    const std::string files[] = {
        std::string(reinterpret_cast<const char*>(&length), 8) + header_ + data_,
        good.substr(0, damage.Below(std::ssize(good))),
        good + good.substr(0, 1 + damage.Below(64))};
    Write(kFile, damage.OneOf(files));
    EXPECT_THAT(OpenHuggingFace(scratch_.path(), model_), FailsWith(scratch_.Path(kFile)));
  });
}

TEST_F(SafetensorsPropertyTest, WhatIsListedCanBeReadWhateverItsShapeAndType) {
  constexpr const char* kTypes[] = {"F32", "BF16", "F16", "I64", "F8_E4M3", ""};
  int listed = 0;
  ForEachSeed(3000, [&](Damage& damage) {
    std::vector<int64_t> shape(damage.Below(5));
    for (int64_t& size : shape) size = damage.Below(3) == 0 ? damage.Number(2) : damage.Below(3);
    const char* type = damage.OneOf(kTypes);
    const int64_t bytes = damage.Below(2) * (int64_t{2} << damage.Below(4));
    const std::string path = Write(
        kFile,
        Assemble(absl::StrCat(R"({"t":{"dtype":")", type, R"(","shape":[)",
                              absl::StrJoin(shape, ","), R"(],"data_offsets":[0,)", bytes, "]}}"),
                 std::string(bytes, '\0')));
    const auto tensors = ListSafetensors(path, LocalFileSystem());
    if (!tensors.ok() || !IsReadableAsFloat(tensors->front())) return;
    ++listed;
    std::vector<float> values(Box::Whole(tensors->front().shape).elements(), 1);
    EXPECT_EQ(std::ssize(values) * (tensors->front().dtype == "F32" ? 4 : 2), bytes);
    EXPECT_OK(ReadAsFloat(**LocalFileSystem().Open(path), tensors->front(), 0, std::ssize(values),
                          values.data()));
    EXPECT_THAT(values, ::testing::Each(0));
  });
  EXPECT_GT(listed, 0);
}

TEST_F(SafetensorsPropertyTest, ADamagedIndexGivesAnErrorOrTheRightWeights) {
  Write("part-1.safetensors", Assemble(header_, data_));
  Write(kIndex, index_);
  ASSERT_TRUE(ExpectErrorOrTheRightWeights());
  ForEachSeed(1500, [&](Damage& damage) {
    Write(kIndex, damage.Below(4) == 0 ? damage.Digits(index_) : damage.Bytes(index_));
    ExpectErrorOrTheRightWeights();
  });
}

TEST_F(SafetensorsPropertyTest, HugeOrDeepFilesAreRefusedInLittleMemory) {
  const MemoryLimit limit(16 << 20);
  const std::string nest = std::string(100'000, '[') + std::string(100'000, ']');
  Write(kIndex, R"({"weight_map":)" + nest + "}");
  EXPECT_THAT(OpenHuggingFace(scratch_.path(), model_), FailsWith("index.json is damaged"));
  std::filesystem::resize_file(scratch_.Path(kIndex), int64_t{64} << 30);
  EXPECT_THAT(OpenHuggingFace(scratch_.path(), model_), FailsWith("index.json is damaged"));

  Write(kFile, Assemble(R"({"t":)" + nest + "}", ""));
  EXPECT_THAT(OpenHuggingFace(scratch_.path(), model_), FailsWith("not a whole safetensors file"));
  const uint64_t length = uint64_t{32} << 30;
  Write(kFile, std::string(reinterpret_cast<const char*>(&length), 8) + header_);
  std::filesystem::resize_file(scratch_.Path(kFile), int64_t{64} << 30);
  EXPECT_THAT(OpenHuggingFace(scratch_.path(), model_), FailsWith("its header claims"));
}

TEST_F(SafetensorsPropertyTest, AConfigOfFarMoreTensorsIsRefusedInLittleMemory) {
  Write(kFile, Assemble(header_, data_));
  model_.set_num_layers(1 << 12);
  model_.mutable_moe()->set_num_experts(1 << 16);
  const MemoryLimit limit(128 << 20);
  EXPECT_THAT(OpenHuggingFace(scratch_.path(), model_), FailsWith("lacks most of the tensors"));
}

}  // namespace
}  // namespace baton::checkpoint
