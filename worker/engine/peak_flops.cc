#include "worker/engine/peak_flops.h"

#include <ATen/Parallel.h>
#include <ATen/ops/ones.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "absl/strings/match.h"

namespace baton::engine {

std::optional<double> RatedFlops(std::string_view gpu_name) {
  // The first match counts, so a variant comes before its family.
  constexpr auto kTeraflops = std::to_array<std::pair<std::string_view, double>>({
      {"NVIDIA A100", 312},
      {"NVIDIA A800", 312},
      {"NVIDIA H100 PCIe", 756},
      {"NVIDIA H100 NVL", 835},
      {"NVIDIA H100", 989},
      {"NVIDIA H200 NVL", 835},
      {"NVIDIA H200", 989},
      {"NVIDIA GH200", 989},
      {"NVIDIA B200", 2250},
      {"NVIDIA GB200", 2500},
      {"NVIDIA L40S", 362},
  });
  // A slice has only a part of its GPU.
  if (absl::StrContains(gpu_name, " MIG ")) return std::nullopt;
  for (const auto& [name, teraflops] : kTeraflops) {
    if (absl::StrContains(gpu_name, name)) return teraflops * 1e12;
  }
  return std::nullopt;
}

double MeasureFlops(const kernels::Kernels& kernels, const at::TensorOptions& options) {
  using Clock = std::chrono::steady_clock;
  constexpr int kTries = 5;
  const bool cpu = options.device().is_cpu();
  const int64_t size = !cpu ? 4096 : at::get_num_threads() > 4 ? 1024 : 512;
  const at::Tensor operand = at::ones({size, size}, cpu ? options.dtype(at::kFloat) : options);
  const at::Tensor result = operand.new_empty(operand.sizes());
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int i = 0; i < kTries; ++i) {
    const Clock::time_point start = Clock::now();
    kernels.Multiply(operand, operand, result, kernels::Write::kOverwrite);
    // Reading an element waits for a GPU.
    result[0][0].item();
    best = std::min<std::chrono::duration<double>>(best, Clock::now() - start);
  }
  return 2.0 * size * size * size / best.count();
}

}  // namespace baton::engine
