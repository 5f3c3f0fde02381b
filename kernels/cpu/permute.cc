#include <algorithm>
#include <cstring>
#include <span>

#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/pointers.h"

namespace baton::kernels::cpu {

Tensor CpuKernels::GatherRows(const Tensor& x, const Tensor& index) const {
  const int64_t width = x.size(1);
  Tensor result = x.new_empty({index.size(0), width});
  const int64_t* sources = Data<int64_t>(index);
  WithElementType(x, [&]<typename T>() {
    const T* inputs = Data<T>(x);
    T* outputs = Data<T>(result);
    ForEachRow(isa_, index.size(0), width, [=](int64_t row) {
      std::memcpy(outputs + row * width, inputs + sources[row] * width, width * sizeof(T));
    });
  });
  return result;
}

Tensor CpuKernels::SumRows(const Tensor& x, const Tensor& index, const Tensor& base) const {
  const int64_t width = x.size(1);
  const int64_t terms = index.size(1);
  Tensor result = x.new_empty({index.size(0), width});
  const int64_t* sources = Data<int64_t>(index);
  WithElementType(x, [&]<typename T>() {
    const T* inputs = Data<T>(x);
    const T* bases = Data<T>(base);
    T* outputs = Data<T>(result);
    ForEachRow(isa_, index.size(0), width * terms, [=](int64_t row) {
      // Summing a stretch in fp32 rounds a bf16 result only once.
      constexpr int64_t kStretch = 512;
      for (int64_t start = 0; start < width; start += kStretch) {
        const int64_t count = std::min(kStretch, width - start);
        float sum[kStretch];
        std::fill_n(sum, count, 0.0F);
        const auto add = [&](const T* in) {
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) sum[i] += Load(in[start + i]);
        };
        for (const int64_t source : std::span(sources + row * terms, terms)) {
          if (source != kNoRow) add(inputs + source * width);
        }
        if (bases != nullptr) add(bases + row * width);
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) Store(outputs[row * width + start + i], sum[i]);
      }
    });
  });
  return result;
}

void CpuKernels::ScatterAddRows(const Tensor& x, const Tensor& index, const Tensor& out) const {
  const int64_t rows = x.size(0);
  const int64_t width = x.size(1);
  const int64_t* targets = Data<int64_t>(index);
  auto* outputs = Data<float>(out);
  const int64_t owners = ThreadCount();
  WithElementType(x, [&]<typename T>() {
    const T* inputs = Data<T>(x);
    // Each target row has one owner, which adds its terms in their order.
    RunTasks(owners, [&](int64_t owner) {
      RunWith(isa_, [=](auto) {
        for (int64_t row = 0; row < rows; ++row) {
          if (targets[row] % owners != owner) continue;
          float* total = outputs + targets[row] * width;
#pragma omp simd
          for (int64_t i = 0; i < width; ++i) total[i] += Load(inputs[row * width + i]);
        }
      });
    });
  });
}

}  // namespace baton::kernels::cpu
