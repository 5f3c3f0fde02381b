#ifndef BATON_KERNELS_ARITHMETIC_H_
#define BATON_KERNELS_ARITHMETIC_H_

#include <bit>
#include <cstdint>

// Scalar arithmetic of the kernels, free of calls and branches so that loops over it vectorise.

namespace baton::kernels {

// Within 2 ulp up to 88. Results under e^-80 are zero, which keeps slow denormals out of the
// products that follow. NaN stays NaN.
inline float Exp(float x) {
  constexpr float kLog2E = 1.44269504F;
  // ln 2 in two parts, the first with few enough bits that n times it is exact.
  constexpr float kLn2High = 0.693359375F;
  constexpr float kLn2Low = -2.12194440e-4F;
  // Adding this leaves the nearest integer in the low bits of the mantissa.
  constexpr float kRounder = 0x1.8p23F;

  const float bounded = x > 88.0F ? 88.0F : (x < -80.0F ? -80.0F : x);
  const float shifted = bounded * kLog2E + kRounder;
  const float n = shifted - kRounder;
  const float r = bounded - n * kLn2High - n * kLn2Low;
  float series = 1.0F / 5040;
  series = series * r + 1.0F / 720;
  series = series * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  series = series * r + 1.0F;
  series = series * r + 1.0F;
  const auto power_of_two = std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23);
  return x < -80.0F ? 0.0F : series * power_of_two;
}

inline float Sigmoid(float x) { return 1.0F / (1.0F + Exp(-x)); }

inline float WidenBf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// Rounds to nearest, ties to even.
inline uint16_t RoundToBf16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : rounded;
}

}  // namespace baton::kernels

#endif  // BATON_KERNELS_ARITHMETIC_H_
