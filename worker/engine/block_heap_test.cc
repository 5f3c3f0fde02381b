#include "worker/engine/block_heap.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace baton::engine {
namespace {

constexpr size_t kMiB = 1 << 20;

TEST(BlockHeapTest, JoinsGapsAndTakesTheSmallestThatFits) {
  BlockHeap heap;
  heap.Free(heap.Allocate(16 * kMiB), 16 * kMiB);
  std::vector<void*> blocks(8);
  for (void*& block : blocks) block = heap.Allocate(2 * kMiB);
  for (const int i : {0, 2, 1, 5}) heap.Free(blocks[i], 2 * kMiB);
  EXPECT_EQ(heap.Allocate(kMiB), blocks[5]);
  EXPECT_EQ(heap.Allocate(6 * kMiB), blocks[0]);
  EXPECT_EQ(heap.mapped_bytes(), 16 * kMiB);
}

TEST(BlockHeapTest, RefusesWhatTheMachineLacksAndGoesOn) {
  BlockHeap heap;
  EXPECT_EQ(heap.Allocate(size_t{1} << 60), nullptr);
  EXPECT_NE(heap.Allocate(kMiB), nullptr);
}

// Two heaps in one process ask for the same addresses, so one also has to grow in pieces.
TEST(BlockHeapTest, BlocksOfChangingSizesNeverOverlapAndMemoryStaysFlat) {
  struct Block {
    char* begin;
    size_t bytes;
    char mark;
  };
  BlockHeap rival;
  ASSERT_NE(rival.Allocate(kMiB), nullptr);
  BlockHeap heap;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  size_t most = 0;
  for (int step = 0; step < 200; ++step) {
    std::vector<Block> blocks;
    size_t total = 0;
    for (char mark = 0; mark < 20; ++mark) {
      const size_t bytes = 64 * (1 + random() % 16384);
      total += bytes;
      blocks.push_back({static_cast<char*>(heap.Allocate(bytes)), bytes, mark});
      std::memset(blocks.back().begin, mark, bytes);
    }
    most = std::max(most, total);
    std::ranges::shuffle(blocks, random);
    for (const auto& [begin, bytes, mark] : blocks) {
      ASSERT_TRUE(begin[0] == mark && begin[bytes - 1] == mark);
      heap.Free(begin, bytes);
    }
  }
  EXPECT_LT(heap.mapped_bytes(), 2 * most);
}

}  // namespace
}  // namespace baton::engine
