#ifndef BATON_BASE_STABLE_HASH_H_
#define BATON_BASE_STABLE_HASH_H_

#include <cstdint>
#include <string_view>

namespace baton {

// Hashes that are the same in every process and release. The data order and the initial weights are
// defined by them, so they never change.

// SplitMix64's output function: a bijection in which every input bit moves every output bit.
constexpr uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Output `index` of the SplitMix64 stream that starts at `key`. It also serves as a new key.
constexpr uint64_t StableHash(uint64_t key, uint64_t index) {
  return Mix(key + (index + 1) * 0x9e3779b97f4a7c15);
}

constexpr uint64_t StableHash(uint64_t key, std::string_view text) {
  for (const char c : text) key = StableHash(key, static_cast<unsigned char>(c));
  return key;
}

// From 0 to below 1.
constexpr double UnitInterval(uint64_t hash) { return static_cast<double>(hash >> 11) * 0x1p-53; }

}  // namespace baton

#endif  // BATON_BASE_STABLE_HASH_H_
