#include "kernels/fp8/cuda.h"

#include "kernels/cuda/tensor_queue.h"
#include "kernels/fp8/native.h"
#include "kernels/fp8/quantize.h"

namespace baton::kernels::fp8 {
namespace {

uint8_t* Bytes(const cuda::TensorQueue& queue, const Tensor& codes) {
  return static_cast<uint8_t*>(queue.Data(codes, at::kByte, codes.numel()));
}

cuda::Fp8Operand OperandOf(const cuda::TensorQueue& queue, const Quantized& x,
                           const Tensor& sizes) {
  const Layout layout = LayoutOf(x);
  const int64_t scales =
      x.tiles == Tiles::kWhole ? 1 : layout.matrices * layout.RowTiles() * layout.DepthTiles();
  const int64_t groups = sizes.defined() ? sizes.numel() : 0;
  return {.format = x.format,
          .layout = layout,
          .codes = Bytes(queue, x.codes),
          .inverse_scales = queue.Floats(x.inverse_scales, scales),
          .group_sizes = queue.Longs(sizes, groups),
          .groups = groups};
}

}  // namespace

CudaKernels::CudaKernels(const Kernels& products, bool native, Experts experts)
    : Emulation(products, /*per_expert=*/experts == Experts::kOneByOne),
      native_(native),
      experts_(experts) {
  TORCH_CHECK(native || experts != Experts::kNativeGrouped,
              "native grouped products need native dense ones");
}

std::string CudaKernels::Name() const {
  if (!native_) return "emulated";
  return EmulatesExperts() ? "native, experts emulated" : "native";
}

void CudaKernels::Multiply(const Quantized& a, const Quantized& b, const Tensor& out,
                           Write write) const {
  if (!native_) return Emulation::Multiply(a, b, out, write);
  CheckMultiply(a, b, out);
  native::Multiply(a, b, out, write);
}

void CudaKernels::MultiplyGroups(const Quantized& a, const Quantized& b, const RowGroups& rows,
                                 const Tensor& out) const {
  if (EmulatesExperts()) return Emulation::MultiplyGroups(a, b, rows, out);
  CheckMultiplyGroups(a, b, rows, out);
  if (experts_ == Experts::kOneByOne) return native::MultiplyEachGroup(a, b, rows, out);
  native::MultiplyGroups(a, b, rows, out);
}

void CudaKernels::ReduceGroups(const Quantized& a, const Quantized& b, const RowGroups& rows,
                               const Tensor& out, Write write) const {
  if (EmulatesExperts()) return Emulation::ReduceGroups(a, b, rows, out, write);
  CheckReduceGroups(a, b, rows, out);
  if (experts_ == Experts::kOneByOne) return native::ReduceEachGroup(a, b, rows, out, write);
  native::ReduceGroups(a, b, rows, out, write);
}

void CudaKernels::WriteCodes(const Tensor& x, const Tensor& sizes, const Rule& rule,
                             const Quantized& result) const {
  const bool transposed = sizes.defined() || !x.is_contiguous();
  if (result.amax.defined()) result.amax.zero_();
  cuda::TensorQueue queue(x);
  cuda::LaunchQuantize(queue, cuda::DtypeOf(x), queue.Elements(transposed ? x.mT() : x, x.numel()),
                       transposed, OperandOf(queue, result, sizes),
                       {rule.target, queue.Floats(rule.amax, 1), queue.Floats(result.amax, 1)});
}

void CudaKernels::TransposeCodes(const Quantized& x, const Tensor& codes) const {
  cuda::TensorQueue queue(codes);
  cuda::LaunchTransposeCodes(queue, OperandOf(queue, x, {}), codes.size(-1), Bytes(queue, codes));
}

Tensor CudaKernels::Dequantize(const Quantized& x, const Tensor& sizes,
                               at::ScalarType dtype) const {
  Tensor values = NewValues(x, dtype);
  cuda::TensorQueue queue(values);
  cuda::Fp8Operand operand = OperandOf(queue, x, sizes);
  if (x.tiles == Tiles::kWhole && dtype != at::kFloat) operand.inverse_scales = nullptr;
  cuda::LaunchDequantize(queue, operand, cuda::DtypeOf(values),
                         queue.Elements(values, values.numel()));
  return values;
}

}  // namespace baton::kernels::fp8
