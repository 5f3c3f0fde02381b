// Compares every set of kernels that this machine can run with the reference on the CPU. The CPU
// build runs the CUDA kernels on the emulation under ASan, and the CUDA build runs them on a GPU.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/tensor.h>

#include <array>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cuda/cuda_kernels.h"
#include "kernels/cuda/emulation/grid.h"
#include "kernels/cuda/queue.h"
#include "kernels/reference.h"
#include "kernels/reference_attention.h"
#include "kernels/testing.h"

namespace baton::kernels {
namespace {

using Tensors = std::vector<Tensor>;

struct Subject {
  std::string name;
  std::shared_ptr<Kernels> kernels;
  at::Device device;
  at::ScalarType dtype;
  bool is_cuda = false;
  // Whether each input starts one element past a 16-byte boundary, as part of a flat buffer may.
  bool unaligned = false;
};

void PrintTo(const Subject& subject, std::ostream* out) { *out << subject.name; }

std::vector<Subject> Subjects(const std::vector<at::ScalarType>& dtypes) {
  std::vector<Subject> subjects;
  for (const at::ScalarType dtype : dtypes) {
    const std::string suffix = c10::toString(dtype);
    for (const auto& [name, isa] : {std::pair{"Sse2", cpu::Isa::kSse2},
                                    {"Avx2", cpu::Isa::kAvx2},
                                    {"Avx512", cpu::Isa::kAvx512}}) {
      if (isa > cpu::BestIsa()) continue;
      subjects.push_back({name + suffix, std::make_shared<cpu::CpuKernels>(isa), at::kCPU, dtype});
    }
    if (!cuda::IsEmulated() && at::detail::getCUDAHooks().deviceCount() == 0) continue;
    const at::Device device = cuda::IsEmulated() ? at::kCPU : at::kCUDA;
    const auto per_expert = std::make_shared<cuda::CudaKernels>(false);
    subjects.push_back({"Cuda" + suffix, per_expert, device, dtype, /*is_cuda=*/true});
    subjects.push_back({"CudaUnaligned" + suffix, per_expert, device, dtype, /*is_cuda=*/true,
                        /*unaligned=*/true});
  }
  return subjects;
}

// Rows and widths: empty, single, odd, in whole packs of 16 bytes, large enough for several chunks,
// and wider than a block of CUDA threads reads at once.
constexpr std::array<std::array<int64_t, 2>, 7> kShapes = {
    {{0, 8}, {1, 1}, {7, 19}, {33, 64}, {301, 24}, {150, 531}, {3, 4200}}};

// Keeps the strides. The copy ends where its memory does, so ASan sees an access past it.
Tensor Copy(const Tensor& x, at::Device device, int64_t offset) {
  return x.new_empty({offset + x.numel()}, x.options().device(device))
      .as_strided(x.sizes(), x.strides(), offset)
      .copy_(x);
}

// The most that one unit in the last place of a 16-bit value can be, as a share of the value.
std::optional<double> LastPlace(at::ScalarType dtype) {
  if (dtype == at::kBFloat16) return 0x1p-7;
  if (dtype == at::kHalf) return 0x1p-10;
  return std::nullopt;
}

class FastKernelsTest : public ::testing::TestWithParam<Subject> {
 protected:
  void SetUp() override { at::manual_seed(7); }

  static Tensor Activation(at::IntArrayRef shape) { return at::randn(shape).to(GetParam().dtype); }

  // Gives each side its own copy of `inputs`, and compares the results. A second run must give the
  // same bits: with three threads on the CPU, and with the emulation's threads in reverse order.
  static void Compare(const Tensors& inputs,
                      const std::function<Tensors(const Kernels&, const Tensors&)>& operation,
                      double tolerance = 1e-5, const Kernels& fast = *GetParam().kernels) {
    const Subject& subject = GetParam();
    const auto run = [&](const Kernels& kernels, at::Device device, bool second) {
      at::set_num_threads(second && !subject.is_cuda ? 3 : 1);
      cuda::emulation::SetReversed(second);
      Tensors copies;
      for (const Tensor& input : inputs) {
        copies.push_back(input.defined() ? Copy(input, device, subject.unaligned ? 1 : 0) : input);
      }
      return operation(kernels, copies);
    };
    const Tensors expected = run(ReferenceKernels(), at::kCPU, /*second=*/false);
    const Tensors again = run(fast, subject.device, /*second=*/true);
    const Tensors actual = run(fast, subject.device, /*second=*/false);
    for (size_t i = 0; i < expected.size(); ++i) {
      SCOPED_TRACE(c10::str("result ", i, " for an input of ", inputs[0].sizes()));
      EXPECT_TRUE(Matches(actual[i], expected[i],
                          LastPlace(expected[i].scalar_type()).value_or(tolerance)));
      EXPECT_TRUE(actual[i].equal(again[i]));
    }
  }
};

// For the operations that take no activations.
class Fp32KernelsTest : public FastKernelsTest {};

TEST_P(Fp32KernelsTest, UniformHasTheSameBitsInAnyPartOfARow) {
  for (const auto& [rows, width] : {std::pair{0, 8}, {1, 1}, {7, 19}, {3, 800'000}}) {
    const int64_t count = width;
    const Tensor keys = at::randint(-(int64_t{1} << 62), int64_t{1} << 61, {rows}, at::kLong);
    Compare(
        {keys},
        [&](const Kernels& kernels, const Tensors& in) {
          const Tensor part = kernels.Uniform(in[0], 5, count);
          EXPECT_TRUE(part.equal(kernels.Uniform(in[0], 0, 5 + count).slice(1, 5)));
          return Tensors{part};
        },
        /*tolerance=*/0);
  }
}

TEST_P(FastKernelsTest, Multiply) {
  const std::vector<std::array<int64_t, 3>> sizes = {{0, 4, 5},    {5, 0, 3},      {1, 1, 1},
                                                     {3, 1, 20},   {1, 9, 1},      {13, 17, 19},
                                                     {48, 64, 64}, {101, 530, 300}};
  for (const auto& [m, k, n] : sizes) {
    for (const int transposed : {0, 1, 2, 3}) {
      const Tensor a = (transposed & 1) != 0 ? Activation({k, m}).t() : Activation({m, k});
      const Tensor b = (transposed & 2) != 0 ? Activation({n, k}).t() : Activation({k, n});
      const Tensor poisoned = Activation({m, n}).fill_(std::numeric_limits<float>::quiet_NaN());
      Compare({a, b, poisoned, poisoned.to(at::kFloat), at::randn({m, n})},
              [](const Kernels& kernels, const Tensors& in) {
                kernels.Multiply(in[0], in[1], in[2], Write::kOverwrite);
                kernels.Multiply(in[0], in[1], in[3], Write::kOverwrite);
                kernels.Multiply(in[0], in[1], in[4], Write::kAccumulate);
                return Tensors{in[2], in[3], in[4]};
              });
    }
  }
}

TEST_P(FastKernelsTest, GroupedProducts) {
  const Subject& subject = GetParam();
  for (const std::vector<int64_t>& sizes :
       {std::vector<int64_t>{0, 1, 17, 0, 44, 600}, std::vector<int64_t>{0, 0}, {0, 1}}) {
    // LibTorch's grouped kernel takes only the first width.
    for (const int64_t width : {72, 9}) {
      const Tensor counts = at::tensor(sizes);
      const auto rows = counts.sum().item<int64_t>();
      const int64_t groups = counts.size(0);
      const Tensor held = at::randn({groups, width, 40});
      const Tensors inputs = {Activation({rows, 40}),
                              Activation({groups, width, 40}),
                              Activation({rows, width}),
                              counts,
                              held,
                              held.mul(std::numeric_limits<float>::quiet_NaN())};
      const auto multiply = [](const Kernels& kernels, const Tensors& in) {
        const RowGroups by_expert(in[3]);
        kernels.ReduceGroups(in[2], in[0], by_expert, in[4], Write::kAccumulate);
        kernels.ReduceGroups(in[2], in[0], by_expert, in[5], Write::kOverwrite);
        return Tensors{kernels.MultiplyGroups(in[0], in[1].transpose(1, 2), by_expert),
                       kernels.MultiplyGroups(in[2], in[1], by_expert), in[4], in[5]};
      };
      Compare(inputs, multiply);
      if (!subject.is_cuda) continue;
      // It rounds the weight gradient to the operands' dtype.
      Compare(inputs, multiply, LastPlace(subject.dtype).value_or(1e-5),
              cuda::CudaKernels(/*grouped=*/true));
    }
  }
}

TEST_P(FastKernelsTest, GatheringProducts) {
  const Tensor counts = at::tensor(std::vector<int64_t>{0, 1, 17, 0, 44, 600});
  for (const auto& [inputs, outputs] : {std::pair{40, 72}, {530, 9}}) {
    Compare({Activation({50, inputs}), Activation({6, outputs, inputs}), Activation({662, outputs}),
             counts, at::randint(50, {662}, at::kLong), at::randn({2, 6, outputs, inputs})},
            [](const Kernels& kernels, const Tensors& in) {
              const RowGroups by_expert(in[3]);
              kernels.ReduceGathered({in[2]}, {in[0], in[4]}, by_expert, in[5][0],
                                     Write::kAccumulate);
              kernels.ReduceGathered({in[2], in[4]}, {in[0], in[4]}, by_expert, in[5][1],
                                     Write::kOverwrite);
              return Tensors{kernels.MultiplyGathered({in[0], in[4]}, in[1].mT(), by_expert),
                             kernels.MultiplyGathered({in[2], in[4]}, in[1], by_expert), in[5]};
            });
  }
}

TEST_P(FastKernelsTest, CausalAttention) {
  if (GetParam().is_cuda) {
    EXPECT_EQ(GetParam().kernels->attention(), nullptr);
    return;
  }
  // Many keys take whole groups of heads at a time, and 300 tokens two stretches of keys.
  for (const auto& [length, keys, group, key_size, value_size] :
       {std::array<int64_t, 5>{2, 1, 1, 2, 2},
        {7, 8, 3, 10, 6},
        {49, 2, 2, 24, 80},
        {300, 1, 2, 64, 64}}) {
    const Tensor documents = at::tensor(std::vector<int64_t>{0, 1, length / 2 + 1, length,
                                                             length + length / 9, 2 * length})
                                 .to(at::kInt);
    for (const Tensor& starts : {Tensor(), documents}) {
      Compare({Activation({2, length, keys * group, key_size}),
               Activation({2, length, keys, key_size}), Activation({2, length, keys, value_size}),
               Activation({2, length, keys * group, value_size})},
              [&](const Kernels& kernels, const Tensors& in) {
                const ReferenceAttention reference;
                const CausalAttention& attention =
                    kernels.attention() == nullptr ? reference : *kernels.attention();
                const Heads heads{in[0], in[1], in[2]};
                const auto [output, log_sum_exp] = attention.Attend(heads, {0.3, starts});
                const auto [query, key, value] =
                    attention.AttendBackward(in[3], heads, log_sum_exp, {0.3, starts});
                return Tensors{output, log_sum_exp, query, key, value};
              });
    }
  }
}

TEST_P(FastKernelsTest, RmsNorm) {
  for (const auto& [rows, width] : kShapes) {
    for (const Tensor& residual : {Tensor(), Activation({rows, width})}) {
      Compare({Activation({rows, width}), at::randn({width}), Activation({rows, width}), residual,
               at::randn({width})},
              [](const Kernels& kernels, const Tensors& in) {
                const Normalized norm = kernels.RmsNorm(in[0], in[1], /*epsilon=*/0.5);
                return Tensors{
                    norm.output, norm.inverse_rms, in[4],
                    kernels.RmsNormBackward(in[2], in[3], in[0], norm.inverse_rms, in[1], in[4])};
              });
    }
  }
}

TEST_P(FastKernelsTest, Rope) {
  for (const auto& [sequence, queries, dim] : {std::array<int64_t, 3>{1, 1, 2},
                                               {0, 2, 16},
                                               {5, 3, 10},
                                               {3, 1, 70},
                                               {70, 2, 64},
                                               {2, 2, 560}}) {
    for (const Tensor& gains : {Tensor(), at::randn({2, dim})}) {
      Compare({Activation({2, sequence, 3, queries + 2, dim}), at::randn({sequence, dim / 2}),
               gains, Activation({2, sequence, 3 * queries, dim}),
               Activation({2, 2, sequence, 3, dim}), at::randn({2, dim})},
              [](const Kernels& kernels, const Tensors& in) {
                Rotary rotary{in[1].cos(), in[1].sin(), {}, {}, /*epsilon=*/0.5};
                if (in[2].defined()) {
                  rotary.query_gain = in[2][0];
                  rotary.key_gain = in[2][1];
                }
                const Heads heads = kernels.Rope(in[0], rotary);
                return Tensors{heads.query, heads.key, heads.value, in[5],
                               kernels.RopeBackward({in[3], in[4][0], in[4][1]}, in[0], rotary,
                                                    in[5][0], in[5][1])};
              });
    }
  }
}

TEST_P(Fp32KernelsTest, Route) {
  for (const auto& [tokens, experts, k] : {std::array<int64_t, 3>{0, 4, 2},
                                           {1, 1, 1},
                                           {9, 3, 3},
                                           {40, 5, 1},
                                           {300, 67, 8},
                                           {21, 128, 8},
                                           {5, 600, 40}}) {
    for (const bool renormalize : {false, true}) {
      // Whole numbers tie often, and never nearly.
      Compare({at::randn({tokens, experts}).round(), at::randn({tokens * k}), at::randn({experts}),
               at::randn({tokens})},
              [&](const Kernels& kernels, const Tensors& in) {
                const RouterOptions options{k, renormalize};
                const Routing routing = kernels.Route(in[0], options, {});
                return Tensors{routing.experts,
                               routing.slot_of_choice,
                               routing.token_of_slot,
                               routing.weight_of_slot,
                               routing.counts,
                               routing.probability_totals,
                               routing.log_sum_exp,
                               kernels.RouteBackward({in[1], in[2], in[3]}, routing, options),
                               kernels.Route(in[0].neg(), options, routing.experts).weight_of_slot};
              });
    }
  }
}

TEST_P(Fp32KernelsTest, RouteStaysInBoundsOnNan) {
  const Tensor logits =
      at::randn({6, 5}, GetParam().device).fill_(std::numeric_limits<float>::quiet_NaN());
  const Routing routing = GetParam().kernels->Route(logits, {.top_k = 2}, {});
  EXPECT_EQ(routing.counts.sum().item<int64_t>(), 12);
  EXPECT_LT(routing.experts.max().item<int64_t>(), 5);
  EXPECT_TRUE(routing.weight_of_slot.isnan().all().item<bool>());
}

TEST_P(FastKernelsTest, PermuteAndCombine) {
  for (const auto& [rows, width] : kShapes) {
    Compare({Activation({rows, width}), Activation({11, width}),
             at::randint(kNoRow, 11, {rows, 3}, at::kLong), at::randint(11, {rows}, at::kLong),
             at::randn({11, width})},
            [](const Kernels& kernels, const Tensors& in) {
              kernels.ScatterAddRows(in[0], in[3], in[4]);
              return Tensors{kernels.GatherRows(in[1], in[3]), kernels.SumRows(in[1], in[2], {}),
                             kernels.SumRows(in[1], in[2], in[0]), in[4]};
            });
  }
}

TEST_P(FastKernelsTest, ScatterAddRowsTakesLongRunsAndLargeTables) {
  for (const auto& [rows, targets] : {std::pair{64, 1}, {700, 3}, {17'000, 70'000}}) {
    // Whole numbers add exactly in any order.
    Compare(
        {Activation({rows, 8}).round(), at::randint(targets, {rows}, at::kLong),
         at::randn({targets, 8}).round()},
        [](const Kernels& kernels, const Tensors& in) {
          kernels.ScatterAddRows(in[0], in[1], in[2]);
          return Tensors{in[2]};
        },
        /*tolerance=*/0);
  }
}

TEST_P(FastKernelsTest, SwiGlu) {
  for (const auto& [rows, width] : kShapes) {
    for (const int magnitude : {1, 100}) {
      // The gate alone, as the product of two large values would overflow an fp16.
      const Tensor gate_up = Activation({rows, 2 * width});
      gate_up.slice(1, 0, width).mul_(magnitude);
      Compare({gate_up, at::randn({rows}), Activation({rows, width})},
              [](const Kernels& kernels, const Tensors& in) {
                const SwiGluGradients gradients = kernels.SwiGluBackward(in[2], in[0], in[1]);
                return Tensors{kernels.SwiGlu(in[0], in[1]), gradients.gate_up, gradients.weights};
              });
    }
  }
}

TEST_P(FastKernelsTest, CrossEntropy) {
  for (const auto& [rows, width] : kShapes) {
    Compare({Activation({rows, width}).mul_(10), at::randint(-3, width + 3, {rows}, at::kLong),
             at::randn({rows})},
            [](const Kernels& kernels, const Tensors& in) {
              const CrossEntropyTerms terms = kernels.CrossEntropy(in[0], in[1]);
              kernels.CrossEntropyBackward(in[2], in[0], terms.log_sum_exp, in[1]);
              return Tensors{terms.log_sum_exp, terms.target_logit, in[0]};
            });
  }
}

TEST_P(FastKernelsTest, CrossEntropyIgnoresMaskedLogits) {
  const Tensor logits = Activation({3, 300});
  logits.slice(1, 0, 290).fill_(-std::numeric_limits<float>::infinity());
  Compare({logits, at::randint(290, 300, {3}, at::kLong), at::randn({3})},
          [](const Kernels& kernels, const Tensors& in) {
            const Tensor log_sum_exp = kernels.CrossEntropy(in[0], in[1]).log_sum_exp;
            kernels.CrossEntropyBackward(in[2], in[0], log_sum_exp, in[1]);
            return Tensors{log_sum_exp, in[0]};
          });
}

TEST_P(Fp32KernelsTest, SumOfSquaresIsNotFiniteAfterAnOverflow) {
  for (const float bad :
       {std::numeric_limits<float>::infinity(), std::numeric_limits<float>::quiet_NaN()}) {
    for (const int64_t place : {0, 5000, 9001}) {
      const Tensor x = Copy(at::randn({9002}), GetParam().device, GetParam().unaligned ? 1 : 0);
      x[place].fill_(bad);
      EXPECT_FALSE(GetParam().kernels->SumOfSquares(x).isfinite().item<bool>()) << place;
    }
  }
}

TEST_P(FastKernelsTest, AdamW) {
  for (const int64_t size : {0, 1, 37, 50001}) {
    Compare({at::randn({size}), at::randn({size}), at::randn({size}), at::randn({size}).square(),
             Activation({size})},
            [](const Kernels& kernels, const Tensors& in) {
              const AdamWOptions options{
                  0.05, 0.9, 0.95, 1e-3, 0.1, /*update=*/3, /*gradient_scale=*/0.7};
              const AdamWState state{in[1], in[2], in[3]};
              // A gradient that is aligned unlike the rest, and no separate weights.
              kernels.AdamW(Copy(in[0], in[0].device(), 2), state, state.master, options);
              kernels.AdamW(in[0], state, in[4], options);
              return Tensors{in[1], in[2], in[3], in[4], kernels.SumOfSquares(in[0])};
            });
  }
}

INSTANTIATE_TEST_SUITE_P(, FastKernelsTest,
                         ::testing::ValuesIn(Subjects({at::kFloat, at::kBFloat16, at::kHalf})),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, Fp32KernelsTest, ::testing::ValuesIn(Subjects({at::kFloat})),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace baton::kernels
