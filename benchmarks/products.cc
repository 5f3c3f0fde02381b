// Times Baton's grouped fp32 products and LibTorch's, in turn, on the shapes of throughput.py.
//
//   ./dev bazel run //benchmarks:products
//
// With --largest it prints only the FLOP/s of the best of Baton's large products.

#include <ATen/ops/full.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/randn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string_view>

#include "kernels/cpu/cpu_kernels.h"
#include "worker/engine/host_memory.h"

namespace baton {
namespace {

using at::Tensor;
using kernels::Write;

struct Shape {
  const char* name;
  int64_t groups, rows, inputs, outputs;
};

double Seconds(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Times out[g] = a[g] x b[g] both ways, and prints the best of several runs.
void Compare(const Shape& shape, const char* pass, const Tensor& a, const Tensor& b,
             const Tensor& out, const std::function<void()>& ours) {
  double our_time = 1e9;
  double their_time = 1e9;
  for (int run = 0; run < 8; ++run) {
    our_time = std::min(our_time, Seconds(ours));
    their_time = std::min(their_time, Seconds([&] {
                            for (int64_t g = 0; g < shape.groups; ++g) {
                              Tensor result = out[g];
                              at::mm_out(result, a[g], b[g]);
                            }
                          }));
  }
  const double gigaflop = 2e-9 * shape.groups * shape.rows * shape.inputs * shape.outputs;
  std::printf("| %s | %s | %.0f | %.0f | %.2f |\n", shape.name, pass, gigaflop / our_time,
              gigaflop / their_time, their_time / our_time);
}

void Measure(const kernels::Kernels& kernels, const Shape& shape) {
  const Tensor x = at::randn({shape.groups, shape.rows, shape.inputs});
  const Tensor y = at::randn({shape.groups, shape.rows, shape.outputs});
  const Tensor w = at::randn({shape.groups, shape.outputs, shape.inputs});
  const Tensor flat_x = x.flatten(0, 1);
  const Tensor flat_y = y.flatten(0, 1);
  const Tensor gradient = w.clone();
  const kernels::RowGroups rows(at::full({shape.groups}, shape.rows, at::kLong));
  Compare(shape, "forward", x, w.transpose(1, 2), y.clone(),
          [&] { kernels.MultiplyGroups(flat_x, w.transpose(1, 2), rows); });
  Compare(shape, "input gradient", y, w, x.clone(),
          [&] { kernels.MultiplyGroups(flat_y, w, rows); });
  Compare(shape, "weight gradient", y.transpose(1, 2), x, gradient,
          [&] { kernels.ReduceGroups(flat_y, flat_x, rows, gradient, Write::kOverwrite); });
}

double BestRate(const kernels::Kernels& kernels) {
  double best = 0;
  for (const int64_t size : {768, 1536, 3072}) {
    const Tensor a = at::randn({size, size});
    const Tensor b = at::randn({size, size});
    const Tensor out = a.clone();
    for (int64_t run = 0; run < 3 * 3072 / size; ++run) {
      const double seconds = Seconds([&] { kernels.Multiply(a, b, out, Write::kOverwrite); });
      best = std::max(best, 2.0 * size * size * size / seconds);
    }
  }
  return best;
}

}  // namespace
}  // namespace baton

int main(int argc, char** argv) {
  baton::engine::KeepFreedMemory();
  const baton::kernels::cpu::CpuKernels kernels;
  if (argc == 2 && std::string_view(argv[1]) == "--largest") {
    std::printf("%.0f\n", baton::BestRate(kernels));
    return 0;
  }
  if (argc > 1) {
    std::fputs("Usage: products [--largest]\n", stderr);
    return 2;
  }
  std::printf("%s\n\n| Product | Pass | Baton, GFLOP/s | LibTorch, GFLOP/s | Ratio |\n",
              kernels.Name().c_str());
  std::printf("|---|---|---|---|---|\n");
  for (const baton::Shape& shape : {baton::Shape{"coarse gate and up", 8, 512, 512, 2048},
                                    {"coarse down", 8, 512, 1024, 512},
                                    {"fine gate and up", 64, 256, 512, 256},
                                    {"fine down", 64, 256, 128, 512},
                                    {"output layer", 1, 2048, 512, 8192}}) {
    baton::Measure(kernels, shape);
  }
}
