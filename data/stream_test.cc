#include "data/stream.h"

#include <random>
#include <set>
#include <vector>

#include "base/testing.h"
#include "data/order.h"

namespace baton::data {
namespace {

TEST(Stream, AdvancesPastExactlyTheSkippedPositions) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 200; ++round) {
    v1::StreamChanges changes;
    std::set<int64_t> skipped;
    for (int i = 0; i < round % 6; ++i) {
      const auto begin = static_cast<int64_t>(random() % 40);
      const auto end = begin + 1 + static_cast<int64_t>(random() % 8);
      Skip(changes, begin, end);
      for (int64_t position = begin; position < end; ++position) skipped.insert(position);
    }
    for (int i = 1; i < changes.skipped_size(); ++i) {
      ASSERT_GT(changes.skipped(i).begin(), changes.skipped(i - 1).end());
    }
    const auto start = static_cast<int64_t>(random() % 30);
    int64_t count = 0;
    for (int64_t position = start; position < 60; ++position) {
      if (skipped.contains(position)) continue;
      ASSERT_EQ(Advance(changes, start, count++), position);
    }
  }
}

TEST(Stream, ABlendCountsWhatItDrew) {
  const Blend blend({5, 1, 0.25, 3, 2});
  std::vector<int64_t> drawn(5);
  for (int64_t position = 0; position < 300; ++position) {
    for (int source = 0; source < 5; ++source) {
      ASSERT_EQ(blend.Count(source, position), drawn[source]);
    }
    ++drawn[blend.At(position).source];
  }
}

TEST(Stream, ANewBlendFindsItsSourcesByContent) {
  auto manifest = testing::ParseProto<v1::CheckpointManifest>(R"pb(
    samples_consumed: 40
    job {
      data {
        sources { weight: 3 }
        sources { weight: 1 }
      }
    }
    data {
      sources { crc32c: 11 }
      sources { crc32c: 22 }
    }
  )pb");
  const auto second =
      testing::ParseProto<v1::DataFingerprint>("sources { crc32c: 22 } sources { crc32c: 33 }");
  *manifest.mutable_stream() = ChangeBlend(manifest, second);
  EXPECT_EQ(manifest.stream().SerializeAsString(),
            testing::ParseProto<v1::StreamChanges>(
                "blend_start: 40 sources { samples: 10 shuffle_key: 1 } sources { shuffle_key: 2 }")
                .SerializeAsString());

  *manifest.mutable_data() = second;
  manifest.set_samples_consumed(48);
  const v1::StreamChanges third = ChangeBlend(manifest, second);
  EXPECT_EQ(third.blend_start(), 48);
  EXPECT_EQ(third.sources(0).samples(), 10 + 6);
  EXPECT_EQ(third.sources(1).samples(), 2);
  EXPECT_EQ(third.sources(1).shuffle_key(), 2);
}

}  // namespace
}  // namespace baton::data
