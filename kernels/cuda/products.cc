#include <ATen/ops/_grouped_mm.h>
#include <ATen/ops/addmm.h>

#include <cstdint>

#include "kernels/cuda/cuda_kernels.h"
#include "kernels/cuda/launchers.h"
#include "kernels/cuda/tensor_queue.h"

namespace baton::kernels::cuda {
namespace {

constexpr int64_t kGroupedAlignment = 16;

Tensor Ends(const RowGroups& rows) { return rows.sizes().cumsum(0, at::kInt); }

// Whether LibTorch's grouped product takes matrices with rows or columns of these lengths.
bool FitsGroupedProduct(const Tensor& a, int64_t columns) {
  return a.size(1) * a.element_size() % kGroupedAlignment == 0 &&
         columns * a.element_size() % kGroupedAlignment == 0;
}

// Weights lie in a flat buffer, at any offset.
Tensor Aligned(const Tensor& x) {
  return reinterpret_cast<uintptr_t>(x.const_data_ptr()) % kGroupedAlignment == 0 ? x : x.clone();
}

}  // namespace

void CudaKernels::Multiply(const Tensor& a, const Tensor& b, const Tensor& out, Write write) const {
  const int beta = write == Write::kAccumulate ? 1 : 0;
  if (a.numel() == 0) {
    if (beta == 0) out.zero_();
  } else if (out.scalar_type() == a.scalar_type()) {
    out.addmm_(a, b, beta);
  } else if (a.is_cpu()) {
    // On the CPU, LibTorch has no product whose result is wider than its operands.
    out.addmm_(a.to(at::kFloat), b.to(at::kFloat), beta);
  } else {
    Tensor result = out;
    at::addmm_out(result, result, a, b, at::kFloat, beta);
  }
}

Tensor CudaKernels::MultiplyGroups(const Tensor& a, const Tensor& b, const RowGroups& rows) const {
  if (a.size(0) == 0) return a.new_empty({0, b.size(2)});
  if (grouped_ && FitsGroupedProduct(a, b.size(2))) {
    return at::_grouped_mm(Aligned(a), Aligned(b), Ends(rows));
  }
  return Kernels::MultiplyGroups(a, b, rows);
}

void CudaKernels::ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows,
                               const Tensor& out, Write write) const {
  if (a.size(0) == 0) {
    if (write == Write::kOverwrite) out.zero_();
  } else if (grouped_ && FitsGroupedProduct(a, b.size(1))) {
    // It gives only the operands' dtype, and on some GPUs leaves an empty group's result unwritten.
    const Tensor products = at::_grouped_mm(Aligned(a).t(), Aligned(b), Ends(rows));
    TensorQueue queue(products);
    LaunchStoreGroups(queue, {DtypeOf(products), out.size(0), a.size(1) * b.size(1)},
                      queue.Elements(products, out.numel()), queue.Longs(rows.sizes(), out.size(0)),
                      queue.Floats(out, products.numel()), write == Write::kAccumulate);
  } else {
    Kernels::ReduceGroups(a, b, rows, out, write);
  }
}

}  // namespace baton::kernels::cuda
