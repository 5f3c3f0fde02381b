// What the CUDA kernels refuse. Their results are tested in kernels/fast_kernels_test.cc.

#include "kernels/cuda/cuda_kernels.h"

#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>

#include <exception>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace baton::kernels::cuda {
namespace {

const CudaKernels kKernels(/*grouped=*/false);

auto Refused(const char* text) {
  return ::testing::ThrowsMessage<std::exception>(::testing::HasSubstr(text));
}

TEST(CudaKernelsTest, NameSaysThatTheyAreEmulated) {
  EXPECT_EQ(kKernels.Name(), "fused, CUDA emulated on the host, per-expert products");
  EXPECT_EQ(CudaKernels(/*grouped=*/true).Name(),
            "fused, CUDA emulated on the host, grouped products");
}

TEST(CudaKernelsTest, RefusesTensorsThatAKernelWouldMisread) {
  const Tensor x = at::ones({4, 4});
  EXPECT_THAT([&] { kKernels.RmsNorm(x, at::ones({3}), 0); }, Refused("needs 4 contiguous"));
  EXPECT_THAT([&] { kKernels.RmsNorm(x.t(), x[0], 0); }, Refused("with strides [1, 4]"));
  EXPECT_THAT([&] { kKernels.RmsNorm(x, x[0].to(at::kHalf), 0); }, Refused("of Float, not Half"));
  EXPECT_THAT([&] { kKernels.RmsNorm(x.to(at::kDouble), x[0], 0); }, Refused("not Double"));
  EXPECT_THAT([&] { kKernels.RmsNorm(x, x[0].to(at::kMeta), 0); }, Refused("both cpu and meta"));
  EXPECT_THAT([&] { kKernels.Route(x, {.top_k = 5}, {}); }, Refused("cannot choose 5 of 4"));
}

TEST(CudaKernelsTest, StopsAtAnIndexOutOfRange) {
  const Tensor x = at::ones({2, 4});
  for (const int64_t bad : {-1, 2}) {
    const Tensor index = at::tensor({int64_t{0}, bad});
    EXPECT_THAT([&] { kKernels.GatherRows(x, index); }, Refused("failed check"));
    const Tensor terms = at::tensor({int64_t{0}, bad == kNoRow ? kNoRow - 1 : bad});
    EXPECT_THAT([&] { kKernels.SumRows(x, terms.view({1, 2}), {}); }, Refused("failed check"));
    EXPECT_THAT([&] { kKernels.ScatterAddRows(x, index, x.clone()); }, Refused("keys_in_range"));
  }
}

TEST(CudaKernelsDeathTest, AsanWatchesTheEndOfATensor) {
  // A tensor that claims more memory than it has.
  const Tensor x = at::ones({15});
  x.unsafeGetTensorImpl()->set_sizes_contiguous({16});
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(kKernels.SumOfSquares(x), "AddressSanitizer: [a-z-]*.*SumSquaresKernel");
}

}  // namespace
}  // namespace baton::kernels::cuda
