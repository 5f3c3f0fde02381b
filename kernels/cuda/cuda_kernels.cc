#include "kernels/cuda/cuda_kernels.h"

#include <ATen/ops/_grouped_mm.h>
#include <ATen/ops/addmm.h>

namespace baton::kernels::cuda {
namespace {

Tensor Ends(const RowGroups& rows) { return rows.sizes().cumsum(0, at::kInt); }

}  // namespace

std::string CudaKernels::Name() const {
  return grouped_ ? "reference, grouped products" : "reference, per-expert products";
}

void CudaKernels::Multiply(const Tensor& a, const Tensor& b, const Tensor& out, Write write) const {
  const bool accumulate = write == Write::kAccumulate;
  if (a.numel() == 0) {
    if (!accumulate) out.zero_();
  } else if (out.scalar_type() == a.scalar_type()) {
    out.addmm_(a, b, /*beta=*/accumulate ? 1 : 0);
  } else {
    Tensor result = out;
    at::addmm_out(result, out, a, b, at::kFloat, /*beta=*/accumulate ? 1 : 0);
  }
}

Tensor CudaKernels::MultiplyGroups(const Tensor& a, const Tensor& b, const RowGroups& rows) const {
  if (!grouped_) return ReferenceKernels::MultiplyGroups(a, b, rows);
  if (a.size(0) == 0) return a.new_empty({0, b.size(2)});
  return at::_grouped_mm(a, b, Ends(rows));
}

void CudaKernels::ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows,
                               const Tensor& out, Write write) const {
  if (!grouped_) return ReferenceKernels::ReduceGroups(a, b, rows, out, write);
  if (a.size(0) == 0) {
    if (write == Write::kOverwrite) out.zero_();
    return;
  }
  // The kernel gives only bf16, and on some GPUs leaves an empty group's result unwritten.
  const Tensor product =
      at::_grouped_mm(a.t(), b, Ends(rows)).masked_fill_(rows.sizes().eq(0).view({-1, 1, 1}), 0);
  if (write == Write::kAccumulate) {
    out.add_(product);
  } else {
    out.copy_(product);
  }
}

}  // namespace baton::kernels::cuda
