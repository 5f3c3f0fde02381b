#ifndef BATON_KERNELS_TESTING_H_
#define BATON_KERNELS_TESTING_H_

#include <ATen/core/Tensor.h>

#include "gtest/gtest.h"

namespace baton::kernels {

// max|actual - expected| <= tolerance * max|expected| + 1e-7. NaN never matches.
inline ::testing::AssertionResult Matches(const at::Tensor& actual, const at::Tensor& expected,
                                          double tolerance = 1e-5) {
  if (actual.sizes() != expected.sizes() || actual.scalar_type() != expected.scalar_type()) {
    return ::testing::AssertionFailure() << c10::str(actual.toString(), actual.sizes(), " is not ",
                                                     expected.toString(), expected.sizes());
  }
  if (expected.numel() == 0) return ::testing::AssertionSuccess();
  const at::Tensor wide = expected.cpu().to(at::kDouble);
  const auto error = actual.cpu().to(at::kDouble).sub(wide).abs().max().item<double>();
  const double bound = tolerance * wide.abs().max().item<double>() + 1e-7;
  if (error <= bound) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "differs by " << error << ", over " << bound;
}

}  // namespace baton::kernels

#endif  // BATON_KERNELS_TESTING_H_
