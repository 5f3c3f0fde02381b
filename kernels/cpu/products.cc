#include <vector>

#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/pointers.h"

namespace baton::kernels::cpu {
namespace {

// The last two dimensions of `tensor`, at index `group` of the first if it has three.
template <typename T>
Matrix<T> MatrixOf(const Tensor& tensor, int64_t group = 0) {
  TORCH_CHECK(tensor.scalar_type() == kDtype<T>, "the operands of a product differ in dtype");
  const T* data = static_cast<const T*>(tensor.const_data_ptr()) + group * tensor.stride(0);
  // The stride of a dimension of one element is arbitrary.
  if (tensor.stride(-1) == 1 || tensor.size(-1) <= 1) return {data, tensor.stride(-2), 1};
  TORCH_CHECK(tensor.stride(-2) == 1 || tensor.size(-2) <= 1,
              "a product's operand needs contiguous rows or columns");
  return {data, 1, tensor.stride(-1)};
}

}  // namespace

void CpuKernels::Multiply(const Tensor& a, const Tensor& b, const Tensor& out, Write write) const {
  const bool accumulate = write == Write::kAccumulate;
  const bool narrow = out.scalar_type() != at::kFloat;
  const Tensor wide = narrow && !accumulate ? NewFloats(out, out.sizes()) : out.to(at::kFloat);
  WithElementType(a, [&]<typename T>() {
    const Product<T> product{MatrixOf<T>(a), MatrixOf<T>(b), Data<float>(wide),
                             a.size(0),      b.size(1),      a.size(1)};
    Gemm<T>(isa_, {&product, 1}, accumulate);
  });
  if (narrow) out.copy_(wide);
}

Tensor CpuKernels::MultiplyGroups(const Tensor& a, const Tensor& b, const RowGroups& rows) const {
  const int64_t columns = b.size(2);
  const Tensor wide = NewFloats(a, {a.size(0), columns});
  WithElementType(a, [&]<typename T>() {
    std::vector<Product<T>> products;
    int64_t first = 0;
    for (const int64_t size : rows.HostSizes()) {
      products.push_back({MatrixOf<T>(a).From(first, 0), MatrixOf<T>(b, std::ssize(products)),
                          Data<float>(wide) + first * columns, size, columns, a.size(1)});
      first += size;
    }
    Gemm<T>(isa_, products, /*accumulate=*/false);
  });
  return wide.type_as(a);
}

void CpuKernels::ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows,
                              const Tensor& out, Write write) const {
  WithElementType(a, [&]<typename T>() {
    const Matrix<T> transposed{Data<T>(a), 1, a.size(1)};
    std::vector<Product<T>> products;
    int64_t first = 0;
    for (const int64_t size : rows.HostSizes()) {
      products.push_back({transposed.From(0, first), MatrixOf<T>(b).From(first, 0),
                          Data<float>(out) + std::ssize(products) * out.stride(0), a.size(1),
                          b.size(1), size});
      first += size;
    }
    Gemm<T>(isa_, products, write == Write::kAccumulate);
  });
}

}  // namespace baton::kernels::cpu
