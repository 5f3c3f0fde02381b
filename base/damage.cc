#include "base/damage.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <new>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace {

std::atomic<int64_t> live_bytes = 0;
std::atomic<int64_t> ceiling = std::numeric_limits<int64_t>::max();

}  // namespace

// The forms for arrays call these, or else are a matching pair of their own.
void* operator new(size_t size, const std::nothrow_t&) noexcept {
  if (size > static_cast<size_t>(std::max<int64_t>(ceiling - live_bytes, 0))) return nullptr;
  void* block = std::malloc(size);
  live_bytes += static_cast<int64_t>(malloc_usable_size(block));
  return block;
}

void* operator new(size_t size) {
  if (void* block = operator new(size, std::nothrow)) return block;
  throw std::bad_alloc();
}

// Inlined, it would look to the compiler like freeing what `new` returned.
[[gnu::noinline]] void operator delete(void* block) noexcept {
  live_bytes -= static_cast<int64_t>(malloc_usable_size(block));
  std::free(block);
}

void operator delete(void* block, size_t) noexcept { operator delete(block); }

namespace baton::testing {

int64_t Damage::Number(int64_t original) {
  constexpr int kEdges[] = {0, 7, 8, 15, 16, 24, 30, 31, 32, 40, 56, 60, 61, 62, 63};
  const auto base = static_cast<uint64_t>(original);
  for (;;) {
    const uint64_t edge = uint64_t{1} << OneOf(kEdges);
    const uint64_t nudge = Below(9) - 4;
    const uint64_t choices[] = {base + nudge, nudge,       -base, base * 2, base / 2,
                                edge - 1,     base + edge, edge,  -edge};
    if (const uint64_t chosen = OneOf(choices); chosen != base) return static_cast<int64_t>(chosen);
  }
}

std::string Damage::Bytes(std::string bytes) {
  for (int64_t changes = Below(4) == 0 ? 2 + Below(2) : 1; changes > 0; --changes) {
    if (!bytes.empty()) ChangeOnce(bytes);
  }
  return bytes;
}

void Damage::ChangeOnce(std::string& bytes) {
  const int64_t size = std::ssize(bytes);
  const int64_t at = Below(size);
  const int64_t length = std::min(1 + Below(int64_t{1} << Below(8)), size - at);
  const std::string elsewhere = bytes.substr(Below(size), length);
  switch (Below(9)) {
    case 0:
      return bytes.resize(at);
    case 1:
      bytes.erase(at, length);
      return;
    case 2:
      bytes.insert(Below(4) == 0 ? size : at, elsewhere);
      return;
    case 3:
      bytes.replace(at, elsewhere.size(), elsewhere);
      return;
    case 4:
      bytes.replace(at, length, length, '\0');
      return;
    case 5: {
      const int64_t number = Number(0);
      const int64_t width = std::min(int64_t{4} << Below(2), size - at);
      bytes.replace(at, width, reinterpret_cast<const char*>(&number), width);
      return;
    }
    default:
      bytes[at] = static_cast<char>(bytes[at] ^ (1 << Below(8)));
  }
}

std::string Damage::Digits(std::string text) {
  std::vector<size_t> starts;
  for (size_t i = 0; i < text.size(); ++i) {
    if (absl::ascii_isdigit(text[i]) && (i == 0 || !absl::ascii_isdigit(text[i - 1]))) {
      starts.push_back(i);
    }
  }
  if (starts.empty()) return text;
  const size_t start = OneOf(starts);
  const size_t length = std::min(text.find_first_not_of("0123456789", start), text.size()) - start;
  int64_t original = 0;
  if (!absl::SimpleAtoi(text.substr(start, length), &original)) original = 0;
  constexpr const char* kOddities[] = {"18446744073709551616", "1e308", "1e999", "0.5", "-0", ""};
  return text.replace(start, length,
                      Below(8) == 0 ? OneOf(kOddities) : absl::StrCat(Number(original)));
}

void ReplaceFile(const std::string& path, std::string_view contents) {
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << contents;
}

void ForEachSeed(int seeds, absl::FunctionRef<void(Damage&)> property, int64_t most_bytes) {
  const int64_t first = int64_t{GTEST_FLAG_GET(random_seed)} * seeds;
  for (int64_t seed = first; seed < first + seeds && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Damage damage(seed);
    EXPECT_NO_THROW({
      const MemoryLimit limit(most_bytes);
      property(damage);
    });
  }
}

MemoryLimit::MemoryLimit(int64_t most_bytes)
    : outer_ceiling_(ceiling.exchange(live_bytes + most_bytes)) {}

MemoryLimit::~MemoryLimit() { ceiling = outer_ceiling_; }

}  // namespace baton::testing
