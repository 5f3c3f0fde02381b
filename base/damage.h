#ifndef BATON_BASE_DAMAGE_H_
#define BATON_BASE_DAMAGE_H_

#include <cstdint>
#include <iterator>
#include <random>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace baton::testing {

// Damages input for property tests. A seed gives the same damage on every machine.
class Damage {
 public:
  explicit Damage(uint64_t seed) : random_(seed) {}

  // From 0 to `count` - 1.
  int64_t Below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  template <typename Items>
  auto& OneOf(Items& items) {
    return *std::next(std::begin(items), Below(std::ssize(items)));
  }

  // Close to `original`, or at an edge where arithmetic overflows. Never `original` itself.
  int64_t Number(int64_t original);
  // One to three bit flips, cuts, splices, zeroed runs, or hostile little-endian integers.
  std::string Bytes(std::string bytes);
  // Replaces one run of decimal digits with a hostile number.
  std::string Digits(std::string text);

 private:
  void ChangeOnce(std::string& bytes);

  std::mt19937_64 random_;
};

// Writes a new file in place of the old. Rewriting one makes ext4 flush it, which is far slower.
void ReplaceFile(const std::string& path, std::string_view contents);

// Runs `property` with `seeds` seeds, and stops at the first that fails. It also fails if it holds
// more than `most_bytes` of new memory at once. --gtest_random_seed=N gives other seeds.
void ForEachSeed(int seeds, absl::FunctionRef<void(Damage&)> property,
                 int64_t most_bytes = int64_t{16} << 20);

// While it lives, `new` throws rather than hand out over `most_bytes` more than it had before.
class MemoryLimit {
 public:
  explicit MemoryLimit(int64_t most_bytes);
  MemoryLimit(const MemoryLimit&) = delete;
  ~MemoryLimit();

 private:
  const int64_t outer_ceiling_;
};

}  // namespace baton::testing

#endif  // BATON_BASE_DAMAGE_H_
