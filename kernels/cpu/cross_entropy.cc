#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/pointers.h"
#include "kernels/cpu/row_math.h"

namespace baton::kernels::cpu {

CrossEntropyResult CpuKernels::CrossEntropy(const Tensor& logits, const Tensor& targets) const {
  const int64_t rows = logits.size(0);
  const int64_t width = logits.size(1);
  CrossEntropyResult result{NewFloats(logits, {}), NewFloats(logits, {rows})};
  const int64_t* labels = Data<int64_t>(targets);
  auto* log_sum_exp = Data<float>(result.log_sum_exp);
  std::vector<float> losses(rows);
  WithElementType(logits, [&]<typename T>() {
    const T* inputs = Data<T>(logits);
    ForEachRow(isa_, rows, width, [=, losses = losses.data()](int64_t row) {
      const T* in = inputs + row * width;
      const float largest = Largest(in, width);
      const float total = Sum(width, [=](int64_t i) { return Exp(Load(in[i]) - largest); });
      log_sum_exp[row] = largest + std::log(total);
      if (labels[row] != kIgnoredTarget) losses[row] = log_sum_exp[row] - Load(in[labels[row]]);
    });
  });
  *Data<float>(result.loss) = std::accumulate(losses.begin(), losses.end(), 0.0);
  return result;
}

void CpuKernels::CrossEntropyBackward(const Tensor& loss_gradient, const Tensor& logits,
                                      const Tensor& log_sum_exp, const Tensor& targets) const {
  const int64_t width = logits.size(1);
  const float scale = *Data<float>(loss_gradient);
  const float* shifts = Data<float>(log_sum_exp);
  const int64_t* labels = Data<int64_t>(targets);
  WithElementType(logits, [&]<typename T>() {
    T* rows = Data<T>(logits);
    ForEachRow(isa_, logits.size(0), width, [=](int64_t row) {
      T* values = rows + row * width;
      const int64_t label = labels[row];
      if (label == kIgnoredTarget) {
        std::fill_n(values, width, T{0});
        return;
      }
      const float shift = shifts[row];
      const float at_label = Exp(Load(values[label]) - shift) - 1;
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) Store(values[i], Exp(Load(values[i]) - shift) * scale);
      Store(values[label], at_label * scale);
    });
  });
}

}  // namespace baton::kernels::cpu
