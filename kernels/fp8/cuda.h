#ifndef BATON_KERNELS_FP8_CUDA_H_
#define BATON_KERNELS_FP8_CUDA_H_

#include <string>

#include "kernels/fp8/emulation.h"

namespace baton::kernels::fp8 {

// Whether LibTorch has 8-bit products for a recipe at this compute capability. Those of the
// blockwise recipe also need a LibTorch that was built with CUDA 12.9 or later.
constexpr bool HasNativeProducts(int major, int minor, Format forward, Tiles weight_tiles) {
  if (forward != Format::kE4M3) return false;
  if (weight_tiles == Tiles::kWhole) return major >= 9 || (major == 8 && minor >= 9);
  return TileDepth(weight_tiles) == 128 ? major == 9 : major >= 10;
}

// Whether it also has one that takes all the experts at once, with results in bf16.
constexpr bool HasNativeGroupedProducts(int major, Format gradient, Tiles weight_tiles) {
  return major == 9 && gradient == Format::kE4M3 && weight_tiles == Tiles::kWhole;
}

// How the products of groups are computed.
enum class Experts {
  // By the ordinary kernels' grouped products, so the host waits only if those make it.
  kEmulated,
  // By one native call. Needs HasNativeGroupedProducts.
  kNativeGrouped,
  // One at a time, as the dense products are. The host waits for the sizes.
  kOneByOne,
};

// Baton's CUDA kernels for the conversions, and native or emulated products.
class CudaKernels final : public Emulation {
 public:
  // `native` needs HasNativeProducts.
  CudaKernels(const Kernels& products, bool native, Experts experts = Experts::kEmulated);

  std::string Name() const override;
  void Multiply(const Quantized& a, const Quantized& b, const Tensor& out,
                Write write) const override;
  void MultiplyGroups(const Quantized& a, const Quantized& b, const RowGroups& rows,
                      const Tensor& out) const override;
  void ReduceGroups(const Quantized& a, const Quantized& b, const RowGroups& rows,
                    const Tensor& out, Write write) const override;
  Tensor Dequantize(const Quantized& x, const Tensor& sizes, at::ScalarType dtype) const override;

 private:
  void WriteCodes(const Tensor& x, const Tensor& sizes, const Rule& rule,
                  const Quantized& result) const override;
  void TransposeCodes(const Quantized& x, const Tensor& codes) const override;
  // Also on the host, so that tests take the path that a GPU does.
  bool HasTensorCores(const Tensor&) const override { return true; }

  bool EmulatesExperts() const { return !native_ || experts_ == Experts::kEmulated; }

  const bool native_;
  const Experts experts_;
};

}  // namespace baton::kernels::fp8

#endif  // BATON_KERNELS_FP8_CUDA_H_
