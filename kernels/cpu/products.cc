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
  if (tensor.stride(-1) == 1 || tensor.size(-1) <= 1) return {data, tensor.stride(-2)};
  TORCH_CHECK(tensor.stride(-2) == 1 || tensor.size(-2) <= 1,
              "a product's operand needs contiguous rows or columns");
  return {data, tensor.stride(-1), /*transposed=*/true};
}

template <typename T>
Matrix<T> MatrixOf(const GatheredRows& rows) {
  if (!rows.index.defined()) return MatrixOf<T>(rows.matrix);
  return {Data<T>(rows.matrix), rows.matrix.size(1), /*transposed=*/false,
          Data<int64_t>(rows.index)};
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
  return MultiplyGathered({a}, b, rows).type_as(a);
}

void CpuKernels::ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows,
                              const Tensor& out, Write write) const {
  ReduceGathered({a}, {b}, rows, out, write);
}

Tensor CpuKernels::MultiplyGathered(const GatheredRows& a, const Tensor& b,
                                    const RowGroups& rows) const {
  const int64_t columns = b.size(2);
  Tensor wide = NewFloats(b, {(a.index.defined() ? a.index : a.matrix).size(0), columns});
  WithElementType(b, [&]<typename T>() {
    const Matrix<T> all = MatrixOf<T>(a);
    auto* out = Data<float>(wide);
    std::vector<Product<T>> products;
    int64_t first = 0;
    for (const int64_t size : rows.HostSizes()) {
      products.push_back({all.From(first, 0), MatrixOf<T>(b, std::ssize(products)),
                          out + first * columns, size, columns, b.size(1)});
      first += size;
    }
    Gemm<T>(isa_, products, /*accumulate=*/false);
  });
  return wide;
}

void CpuKernels::ReduceGathered(const GatheredRows& a, const GatheredRows& b, const RowGroups& rows,
                                const Tensor& out, Write write) const {
  WithElementType(a.matrix, [&]<typename T>() {
    Matrix<T> left = MatrixOf<T>(a);
    left.transposed = !left.transposed;
    const Matrix<T> right = MatrixOf<T>(b);
    auto* results = Data<float>(out);
    std::vector<Product<T>> products;
    int64_t first = 0;
    for (const int64_t size : rows.HostSizes()) {
      products.push_back({left.From(0, first), right.From(first, 0),
                          results + std::ssize(products) * out.stride(0), a.matrix.size(1),
                          b.matrix.size(1), size});
      first += size;
    }
    Gemm<T>(isa_, products, write == Write::kAccumulate);
  });
}

}  // namespace baton::kernels::cpu
