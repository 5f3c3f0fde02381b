#include <filesystem>
#include <utility>

#include "base/damage.h"
#include "checkpoint/manifest.h"
#include "checkpoint/testing.h"

namespace baton::checkpoint {
namespace {

using ::baton::testing::Damage;
using ::baton::testing::FailsWith;
using ::baton::testing::ForEachSeed;
using ::baton::testing::MemoryLimit;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t kStep = 7;

std::string WithRightChecksum(const std::string& text) {
  constexpr std::string_view kKey = "\"manifest_crc32c\": ";
  const std::string body = text.substr(0, text.rfind(kKey));
  return absl::StrCat(body, kKey, Crc32c(body), "\n}\n");
}

// A manifest of one tensor, whose pieces are `boxes`.
v1::CheckpointManifest Covering(const std::vector<int64_t>& shape, const std::vector<Box>& boxes) {
  v1::CheckpointManifest manifest;
  v1::ShardFile& shard = *manifest.add_shards();
  shard.set_name("shard");
  for (const Box& box : boxes) {
    v1::TensorPiece& piece = *shard.add_pieces();
    piece.set_name("tensor");
    piece.set_kind(v1::TENSOR_KIND_WEIGHT);
    piece.mutable_global_shape()->Assign(shape.begin(), shape.end());
    piece.mutable_offsets()->Assign(box.offsets.begin(), box.offsets.end());
    piece.mutable_shape()->Assign(box.shape.begin(), box.shape.end());
    piece.set_file_offset(shard.size());
    shard.set_size(shard.size() + 4 * box.elements());
  }
  return manifest;
}

void MisplacePieces(v1::CheckpointManifest& manifest, Damage& damage) {
  v1::ShardFile& shard = damage.OneOf(*manifest.mutable_shards());
  v1::TensorPiece& piece = damage.OneOf(*shard.mutable_pieces());
  v1::ShardFile& other_shard = damage.OneOf(*manifest.mutable_shards());
  v1::TensorPiece& other = damage.OneOf(*other_shard.mutable_pieces());
  // Swaps what two whole tensors are called, which leaves the cover exact.
  const auto swap_everywhere = [&](const auto& get, const auto& set) {
    const auto [first, second] = std::pair(get(piece), get(other));
    for (v1::ShardFile& file : *manifest.mutable_shards()) {
      for (v1::TensorPiece& each : *file.mutable_pieces()) {
        if (get(each) == first || get(each) == second)
          set(each, get(each) == first ? second : first);
      }
    }
  };
  const std::string names[] = {"", ".", "..", "../x", "/etc", "metrics.binpb", other_shard.name()};
  switch (damage.Below(10)) {
    case 0:
      return swap_everywhere([](const auto& p) { return p.name(); },
                             [](auto& p, const auto& name) { p.set_name(name); });
    case 1:
      return swap_everywhere([](const auto& p) { return p.kind(); },
                             [](auto& p, auto kind) { p.set_kind(kind); });
    case 2:
      piece.set_crc32c(other.crc32c());
      return piece.set_file_offset(other.file_offset());
    case 3:
      return piece.mutable_offsets()->Swap(other.mutable_offsets());
    case 4:
      return piece.Swap(&other);
    case 5:
      return shard.mutable_pieces()->RemoveLast();
    case 6:
      return manifest.mutable_shards()->RemoveLast();
    case 7:
      return shard.set_name(damage.OneOf(names));
    case 8:
      return piece.set_kind(static_cast<v1::TensorKind>(damage.Below(6)));
    default:
      piece.add_global_shape(damage.Number(1));
      piece.add_offsets(0);
      piece.add_shape(damage.Below(2));
  }
}

class ManifestPropertyTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(files_.CreateDirectories(AttemptPath(id_.directory, id_.attempt)));
    ASSERT_OK(Save(id_, {2, 2}));
    ASSERT_OK_AND_ASSIGN(manifest_, ReadManifest(id_.Path()));
    text_ = Contents(kManifestFile);
  }

  std::string File(std::string_view name) const { return JoinPath(id_.Path(), name); }
  std::string Contents(std::string_view name) const { return *files_.ReadAll(File(name)); }
  void Replace(std::string_view name, const std::string& contents) const {
    testing::ReplaceFile(File(name), contents);
  }
  void Replace(const v1::CheckpointManifest& manifest) const {
    Replace(kManifestFile, *SerializeManifest(manifest));
  }

  // Reads all it can. Whatever is handed out must be what was saved, and an error must say where.
  bool ReadsWhole() const {
    bool whole = true;
    const auto succeeded = [&](const absl::Status& status) {
      if (status.ok()) return true;
      EXPECT_THAT(status.message(), HasSubstr(id_.Path()));
      return whole = false;
    };
    const auto reader = Reader::Open(id_.Path());
    if (!succeeded(reader.status())) return false;
    for (const auto& parameter : DeclareParameters(TinyModel())) {
      const Box box = Box::Whole(parameter.shape);
      for (const v1::TensorKind kind : kAllKinds) {
        std::vector<float> values(box.elements());
        if (!succeeded((*reader)->ReadTensor(parameter, kind, box, values.data()))) continue;
        EXPECT_EQ(values, Values(parameter, kind, box, kStep)) << parameter.name;
      }
    }
    succeeded((*reader)->ReadHistory().status());
    return whole;
  }

  FileSystem& files_ = LocalFileSystem();
  testing::ScratchDirectory scratch_;
  const CheckpointId id_ = {scratch_.path(), 1, kStep};
  v1::CheckpointManifest manifest_;
  std::string text_;
};

TEST_F(ManifestPropertyTest, DamagedBytesAreNeverTakenForAnotherManifest) {
  ForEachSeed(500, [&](Damage& damage) {
    Replace(kManifestFile, damage.Bytes(text_));
    const absl::StatusOr<v1::CheckpointManifest> read = ReadManifest(id_.Path());
    if (read.ok()) {
      EXPECT_EQ(read->SerializeAsString(), manifest_.SerializeAsString());
    } else {
      EXPECT_THAT(read, FailsWith(File(kManifestFile)));
      EXPECT_THAT(read, FailsWith("damaged"));
    }
  });
}

TEST_F(ManifestPropertyTest, DamageUnderARightChecksumGivesAnErrorOrTheRightTensors) {
  ForEachSeed(1000, [&](Damage& damage) {
    Replace(kManifestFile,
            WithRightChecksum(damage.Below(4) == 0 ? damage.Bytes(text_) : damage.Digits(text_)));
    ReadsWhole();
  });
}

TEST_F(ManifestPropertyTest, MisplacedPiecesGiveAnErrorOrTheRightTensors) {
  ForEachSeed(400, [&](Damage& damage) {
    v1::CheckpointManifest manifest = manifest_;
    MisplacePieces(manifest, damage);
    Replace(manifest);
    ReadsWhole();
  });
}

TEST_F(ManifestPropertyTest, VerifyNamesExactlyTheDamagedFile) {
  ASSERT_OK_AND_ASSIGN(std::vector<std::string> names, files_.List(id_.Path()));
  std::erase(names, kManifestFile);
  ForEachSeed(300, [&](Damage& damage) {
    const std::string& name = damage.OneOf(names);
    const std::string good = Contents(name);
    const std::string bad = damage.Bytes(good);
    if (bad == good) return;
    Replace(name, bad);
    EXPECT_FALSE(ReadsWhole());
    EXPECT_THAT((*Reader::Open(id_.Path()))->Verify(),
                ElementsAre(FailsWith(File(name) + " is damaged")));
    Replace(name, good);
  });
  EXPECT_TRUE(ReadsWhole());
}

TEST_F(ManifestPropertyTest, AHugeFileIsRefusedUnread) {
  ASSERT_OK_AND_ASSIGN(const std::vector<std::string> names, files_.List(id_.Path()));
  for (const std::string& name : names) {
    const std::string good = Contents(name);
    std::filesystem::resize_file(File(name), int64_t{64} << 30);
    const MemoryLimit limit(16 << 20);
    EXPECT_THAT(LoadAndCompare(id_.Path()), FailsWith(File(name) + " is damaged"));
    Replace(name, good);
  }
}

TEST_F(ManifestPropertyTest, DeepNestingIsRefused) {
  for (const std::string_view key : {"\"job\"", "\"unknown\""}) {
    const std::string nest = std::string(100'000, '[') + std::string(100'000, ']');
    Replace(kManifestFile,
            WithRightChecksum(absl::StrCat("{", key, ":", nest, ",", text_.substr(1))));
    EXPECT_THAT(ReadManifest(id_.Path()), FailsWith(File(kManifestFile)));
  }
}

TEST_F(ManifestPropertyTest, ImpossibleProgressIsDamage) {
  for (const char* change : {
           "step: -1",
           "optimizer_steps: 8",
           "samples_consumed: -12",
           "samples_consumed: 9223372036854775807",
           "schedule_start: 8",
           "history { size: 1000000000000 }",
           "history { name: '..' }",
           "stream { blend_start: 85 }",
           "stream { sources {} }",
           "stream { skipped { begin: 9 end: 3 } }",
           "stream { skipped { begin: 5 end: 9 } skipped { begin: 1 end: 2 } }",
           "job { data { sources { weight: 1 } } }",
           "job { data { sources { weight: nan } } } data { sources {} }",
       }) {
    v1::CheckpointManifest manifest = manifest_;
    manifest.MergeFrom(testing::ParseProto<v1::CheckpointManifest>(change));
    Replace(manifest);
    EXPECT_EQ(ReadManifest(id_.Path()).status().code(), absl::StatusCode::kDataLoss) << change;
  }
}

TEST(CoverPropertyTest, AgreesWithCountingEveryElement) {
  int exact_covers = 0;
  ForEachSeed(3000, [&](Damage& random) {
    std::vector<int64_t> shape(1 + random.Below(4));
    for (int64_t& size : shape) size = 1 + random.Below(4);
    std::vector<Box> boxes = {Box::Whole(shape)};
    for (int64_t cuts = random.Below(12); cuts > 0; --cuts) {
      Box& box = random.OneOf(boxes);
      const int64_t d = random.Below(std::ssize(shape));
      const int64_t kept = random.Below(box.shape[d]);
      if (kept == 0) continue;
      Box rest = box;
      rest.offsets[d] += kept;
      rest.shape[d] -= kept;
      box.shape[d] = kept;
      boxes.push_back(rest);
    }
    // A move leaves the number of elements right.
    for (int64_t moves = random.Below(3); moves > 0; --moves) {
      Box& box = random.OneOf(boxes);
      const int64_t d = random.Below(std::ssize(shape));
      box.offsets[d] = random.Below(shape[d] - box.shape[d] + 1);
    }
    if (random.Below(8) == 0) boxes.push_back(Box(random.OneOf(boxes)));
    if (random.Below(8) == 0 && boxes.size() > 1) boxes.erase(boxes.begin());

    std::vector<int> counts(Box::Whole(shape).elements());
    for (const Box& box : boxes) {
      for (const int64_t index : GlobalIndices(shape, box)) ++counts[index];
    }
    const bool exact = std::ranges::count(counts, 1) == std::ssize(counts);
    exact_covers += exact ? 1 : 0;
    EXPECT_EQ(CheckPieces(Covering(shape, boxes)).ok(), exact);
  });
  EXPECT_GT(exact_covers, 100);
  EXPECT_LT(exact_covers, 2900);
}

// Comparing each with each would take hours.
TEST(CoverPropertyTest, ChecksVeryManyPiecesOfOneRow) {
  constexpr int64_t kPieces = 200'000;
  std::vector<Box> boxes;
  boxes.reserve(kPieces);
  for (int64_t i = 0; i < kPieces; ++i) boxes.push_back({{0, i}, {1, 1}});
  EXPECT_OK(CheckPieces(Covering({1, kPieces}, boxes)));
}

TEST(CoverPropertyTest, RefusesAPieceThatWouldNotFitInAReadersBuffer) {
  const std::vector<int64_t> shape = {1 << 20, 1 << 20};
  EXPECT_THAT(CheckPieces(Covering(shape, {Box::Whole(shape)})),
              FailsWith("a piece has 1099511627776 elements"));
}

}  // namespace
}  // namespace baton::checkpoint
