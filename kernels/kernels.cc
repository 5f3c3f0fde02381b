#include "kernels/kernels.h"

#include <vector>

namespace baton::kernels {
namespace {

Tensor WideCopy(const GatheredRows& rows) {
  return (rows.index.defined() ? rows.matrix.index_select(0, rows.index) : rows.matrix)
      .to(at::kFloat);
}

}  // namespace

Tensor Kernels::MultiplyGroups(const Tensor& a, const Tensor& b, const RowGroups& rows) const {
  Tensor out = a.new_empty({a.size(0), b.size(2)});
  const std::vector<Tensor> inputs = a.split_with_sizes(rows.HostSizes());
  const std::vector<Tensor> outputs = out.split_with_sizes(rows.HostSizes());
  for (int64_t g = 0; g < b.size(0); ++g) Multiply(inputs[g], b[g], outputs[g], Write::kOverwrite);
  return out;
}

void Kernels::ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows,
                           const Tensor& out, Write write) const {
  const std::vector<Tensor> left = a.split_with_sizes(rows.HostSizes());
  const std::vector<Tensor> right = b.split_with_sizes(rows.HostSizes());
  for (int64_t g = 0; g < out.size(0); ++g) Multiply(left[g].t(), right[g], out[g], write);
}

Tensor Kernels::MultiplyGathered(const GatheredRows& a, const Tensor& b,
                                 const RowGroups& rows) const {
  return Kernels::MultiplyGroups(WideCopy(a), b.to(at::kFloat), rows);
}

void Kernels::ReduceGathered(const GatheredRows& a, const GatheredRows& b, const RowGroups& rows,
                             const Tensor& out, Write write) const {
  Kernels::ReduceGroups(WideCopy(a), WideCopy(b), rows, out, write);
}

}  // namespace baton::kernels
