#ifndef BATON_BASE_ARITHMETIC_H_
#define BATON_BASE_ARITHMETIC_H_

#include <cstdint>

namespace baton {

// For a value that is not negative, and a positive divisor.
constexpr int64_t CeilDivide(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return CeilDivide(value, multiple) * multiple;
}

}  // namespace baton

#endif  // BATON_BASE_ARITHMETIC_H_
