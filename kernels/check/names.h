#ifndef BATON_KERNELS_CHECK_NAMES_H_
#define BATON_KERNELS_CHECK_NAMES_H_

#include <array>
#include <cstddef>
#include <string_view>

namespace baton::kernels {

// What is checked, and falls back, on its own: each method of Kernels, with the gathering form of a
// product counted as the product, and CausalAttention and Fp8Kernels as wholes.
enum class Kernel {
  kMultiply,
  kMultiplyGroups,
  kReduceGroups,
  kRmsNorm,
  kRmsNormBackward,
  kRope,
  kRopeBackward,
  kRoute,
  kRouteBackward,
  kGatherRows,
  kSumRows,
  kScatterAddRows,
  kSwiGlu,
  kSwiGluBackward,
  kCrossEntropy,
  kCrossEntropyBackward,
  kUniform,
  kSumOfSquares,
  kAdamW,
  kAttention,
  kFp8,
};

// In the order of the enumerators.
inline constexpr auto kKernelNames = std::to_array<std::string_view>({
    "multiply",
    "multiply_groups",
    "reduce_groups",
    "rms_norm",
    "rms_norm_backward",
    "rope",
    "rope_backward",
    "route",
    "route_backward",
    "gather_rows",
    "sum_rows",
    "scatter_add_rows",
    "swiglu",
    "swiglu_backward",
    "cross_entropy",
    "cross_entropy_backward",
    "uniform",
    "sum_of_squares",
    "adamw",
    "attention",
    "fp8",
});
static_assert(kKernelNames.size() == static_cast<size_t>(Kernel::kFp8) + 1);

constexpr std::string_view NameOf(Kernel kernel) {
  return kKernelNames[static_cast<size_t>(kernel)];
}

}  // namespace baton::kernels

#endif  // BATON_KERNELS_CHECK_NAMES_H_
