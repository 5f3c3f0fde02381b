#include "kernels/check/check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "kernels/check/trial.h"
#include "kernels/reference.h"
#include "kernels/reference_attention.h"

// A backward kernel gets its inputs from the reference, so that a fault is laid at the right door.

namespace baton::kernels {
namespace {

using check::Inputs;
using check::Results;
using check::Tolerance;

// Each list below says what the numbers mean. Each has an empty or tiny size, an odd one, and one
// that suits 16-byte accesses and takes more than one block of a GPU.
using Size = std::array<int64_t, 3>;

// Rows and width.
constexpr std::array<Size, 5> kRows = {{{0, 8}, {7, 19}, {70, 64}, {3, 1031}, {3, 2568}}};
// Rows, width and the table's rows. A GPU sorts indices above 255 in a second pass.
constexpr std::array<Size, 4> kScatters = {{{0, 8, 5}, {7, 19, 5}, {3, 2568, 5}, {600, 8, 300}}};
// Rows, depth and columns.
constexpr std::array<Size, 3> kProducts = {{{0, 8, 8}, {13, 17, 19}, {48, 64, 72}}};
// A factor of the groups' sizes, depth and columns. The grouped mode needs multiples of 8.
constexpr std::array<Size, 2> kGroupedProducts = {{{0, 8, 8}, {1, 40, 72}}};
// Sequence, queries for each key, and head size.
constexpr std::array<Size, 3> kHeads = {{{1, 1, 2}, {5, 3, 10}, {9, 2, 128}}};
// Sequence, queries for each key, and head size.
constexpr std::array<Size, 3> kAttentions = {{{1, 1, 2}, {7, 3, 10}, {70, 2, 32}}};
// Tokens, experts and top-k.
constexpr std::array<Size, 4> kRouters = {{{0, 4, 2}, {9, 3, 3}, {530, 11, 2}, {37, 128, 8}}};
// Elements, and how far into a buffer they start: an optimizer's slices may start anywhere.
constexpr std::array<Size, 4> kSlices = {{{0, 0}, {37, 0}, {1027, 1}, {9000, 0}}};

// A library's product may round sums to its operands' dtype, whatever that of the destination.
Tolerance OfProduct(at::ScalarType dtype) {
  return {.largest = std::max(1e-4, check::Spacing(dtype))};
}

Results Multiply(const Kernels& kernels, Inputs& in, const Size& size) {
  const auto [rows, depth, columns] = size;
  Results results;
  // A router's product is in fp32 in every job.
  for (const at::ScalarType dtype : {in.dtype(), at::kFloat}) {
    const Tensor x = in.Floats({rows, depth}, -2, 2, dtype);
    const Tensor weight = in.Floats({columns, depth}, -2, 2, dtype);
    const Tensor gradient = in.Floats({rows, columns}, -2, 2, dtype);
    const auto run = [&](const char* name, const Tensor& a, const Tensor& b, const Tensor& out,
                         Write write) {
      kernels.Multiply(a, b, out, write);
      results.push_back({name, out, OfProduct(dtype)});
    };
    run("the output", x, weight.t(), in.Poisoned({rows, columns}, dtype), Write::kOverwrite);
    run("the input gradient", gradient, weight, in.Poisoned(x.sizes(), dtype), Write::kOverwrite);
    run("the weight gradient", gradient.t(), x, in.Poisoned(weight.sizes(), at::kFloat),
        Write::kOverwrite);
    run("the summed weight gradient", gradient.t(), x, in.Floats(weight.sizes()),
        Write::kAccumulate);
  }
  return results;
}

struct Grouped {
  RowGroups rows;
  Tensor x, weights, gradient;
  // Picks as many rows as there are.
  Tensor index;
};

Grouped MakeGrouped(Inputs& in, const Size& size) {
  const auto [factor, depth, columns] = size;
  const std::vector<int64_t> sizes = {0, factor, 17 * factor, 0, 44 * factor, 0};
  const int64_t rows = std::reduce(sizes.begin(), sizes.end());
  return {RowGroups(in.List(sizes)), in.Activations({rows, depth}),
          in.Activations({std::ssize(sizes), columns, depth}), in.Activations({rows, columns}),
          in.Integers({rows}, 0, std::max<int64_t>(rows, 1))};
}

Results MultiplyGroups(const Kernels& kernels, Inputs& in, const Size& size) {
  const auto [rows, x, weights, gradient, index] = MakeGrouped(in, size);
  const Tolerance tolerance = OfProduct(in.dtype());
  return {{"the output", kernels.MultiplyGroups(x, weights.transpose(1, 2), rows), tolerance},
          {"the input gradient", kernels.MultiplyGroups(gradient, weights, rows), tolerance}};
}

Results MultiplyGathered(const Kernels& kernels, Inputs& in, const Size& size) {
  const auto [rows, x, weights, gradient, index] = MakeGrouped(in, size);
  return {{"the input gradient of gathered rows",
           kernels.MultiplyGathered({gradient, index}, weights, rows), OfProduct(in.dtype())}};
}

Results ReduceGroups(const Kernels& kernels, Inputs& in, const Size& size) {
  const auto [rows, x, weights, gradient, index] = MakeGrouped(in, size);
  const Tensor fresh = in.Poisoned(weights.sizes(), at::kFloat);
  const Tensor summed = in.Floats(weights.sizes());
  kernels.ReduceGroups(gradient, x, rows, fresh, Write::kOverwrite);
  kernels.ReduceGroups(gradient, x, rows, summed, Write::kAccumulate);
  return {{"the weight gradient", fresh, OfProduct(in.dtype())},
          {"the summed weight gradient", summed, OfProduct(in.dtype())}};
}

Results ReduceGathered(const Kernels& kernels, Inputs& in, const Size& size) {
  const auto [rows, x, weights, gradient, index] = MakeGrouped(in, size);
  const Tensor fresh = in.Poisoned(weights.sizes(), at::kFloat);
  kernels.ReduceGathered({gradient, index}, {x, index}, rows, fresh, Write::kOverwrite);
  return {{"the weight gradient of gathered rows", fresh, OfProduct(in.dtype())}};
}

// Large enough that leaving it out shows.
constexpr double kEpsilon = 0.25;

Results RmsNorm(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor x = in.Activations({size[0], size[1]});
  const Normalized norm = kernels.RmsNorm(x, in.Floats({size[1]}), kEpsilon);
  return {{"the output", norm.output}, {"the inverse RMS", norm.inverse_rms}};
}

Results RmsNormBackward(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor x = in.Activations({size[0], size[1]});
  const Tensor gradient = in.Activations(x.sizes());
  const Tensor gain = in.Floats({size[1]});
  const Tensor gain_gradient = in.Floats({size[1]});
  const Tensor inverse_rms = ReferenceKernels().RmsNorm(x, gain, kEpsilon).inverse_rms;
  Results results = {{"the gain's gradient", gain_gradient}};
  for (const Tensor& residual : {Tensor(), in.Activations(x.sizes())}) {
    results.push_back(
        {"the input gradient",
         kernels.RmsNormBackward(gradient, residual, x, inverse_rms, gain, gain_gradient)});
  }
  return results;
}

constexpr int64_t kBatch = 2;
constexpr int64_t kKeyHeads = 2;

Tensor MakeQkv(Inputs& in, const Size& size) {
  return in.Activations({kBatch, size[0], kKeyHeads, size[1] + 2, size[2]});
}

// Without QK-norm and with it.
std::array<Rotary, 2> MakeRotaries(Inputs& in, const Size& size) {
  const Tensor cosine = in.Floats({size[0], size[2] / 2}, -1, 1);
  const Tensor sine = in.Floats(cosine.sizes(), -1, 1);
  return {{{cosine, sine, {}, {}, kEpsilon},
           {cosine, sine, in.Floats({size[2]}), in.Floats({size[2]}), kEpsilon}}};
}

Results Rope(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor qkv = MakeQkv(in, size);
  Results results;
  for (const Rotary& rotary : MakeRotaries(in, size)) {
    const Heads heads = kernels.Rope(qkv, rotary);
    results.push_back({"the queries", heads.query});
    results.push_back({"the keys", heads.key});
    results.push_back({"the values", heads.value});
  }
  return results;
}

Heads MakeHeads(Inputs& in, const Size& size) {
  const auto [sequence, queries, head_size] = size;
  return {in.Activations({kBatch, sequence, kKeyHeads * queries, head_size}),
          in.Activations({kBatch, sequence, kKeyHeads, head_size}),
          in.Activations({kBatch, sequence, kKeyHeads, head_size})};
}

Results RopeBackward(const Kernels& kernels, Inputs& in, const Size& size) {
  const auto [sequence, queries, head_size] = size;
  const Tensor qkv = MakeQkv(in, size);
  const auto [plain, normed] = MakeRotaries(in, size);
  const Heads gradients = MakeHeads(in, size);
  const Tensor query_gain = in.Floats({head_size});
  const Tensor key_gain = in.Floats({head_size});
  const Tensor shape_only = in.Poisoned({}, in.dtype()).expand(qkv.sizes());
  return {{"the input gradient", kernels.RopeBackward(gradients, shape_only, plain, {}, {})},
          {"the input gradient with QK-norm",
           kernels.RopeBackward(gradients, qkv, normed, query_gain, key_gain)},
          {"the query gain's gradient", query_gain},
          {"the key gain's gradient", key_gain}};
}

Results Attention(const Kernels& kernels, Inputs& in, const Size& size) {
  const auto [sequence, queries, head_size] = size;
  const ReferenceAttention reference;
  const CausalAttention& attention =
      kernels.attention() == nullptr ? reference : *kernels.attention();
  const Heads heads = MakeHeads(in, size);
  const Tensor gradient = in.Activations(heads.query.sizes());
  // The first sample has two documents.
  const CausalAttention::Options options{
      .scale = 0.25, .starts = in.List({0, sequence / 3, sequence, 2 * sequence}).to(at::kInt)};
  const auto [output, log_sum_exp] = attention.Attend(heads, options);
  const Heads gradients = attention.AttendBackward(
      gradient, heads, reference.Attend(heads, options).log_sum_exp, options);
  Results results = {{"the output", output},
                     {"the log-sum-exp", log_sum_exp},
                     {"the values' gradient", gradients.value}};
  // With one key, the others are zero but for rounding.
  if (sequence == 1) return results;
  results.push_back({"the queries' gradient", gradients.query});
  results.push_back({"the keys' gradient", gradients.key});
  return results;
}

// Multiples of a quarter tie exactly or lie well apart, so rounding cannot change a choice.
Tensor MakeLogits(Inputs& in, const Size& size) {
  return in.Tabulate({size[0], size[1]}, at::kFloat,
                     [&](int64_t) { return std::floor(in.NextUnit() * 24) / 4 - 3; });
}

Results Route(const Kernels& kernels, Inputs& in, const Size& size) {
  Results results;
  const auto keep = [&](const Routing& routing) {
    results.insert(results.end(), {{"the chosen experts", routing.experts},
                                   {"the counts", routing.counts},
                                   {"the choices' slots", routing.slot_of_choice},
                                   {"the slots' tokens", routing.token_of_slot},
                                   {"the slots' weights", routing.weight_of_slot},
                                   {"the probabilities", routing.probabilities},
                                   {"the probabilities' totals", routing.probability_totals},
                                   {"the log-sum-exp", routing.log_sum_exp}});
  };
  const Tensor logits = MakeLogits(in, size);
  keep(kernels.Route(logits, {size[2], /*renormalize=*/true}, {}));
  // Choices that are given, and are not the best.
  std::vector<int64_t> chosen(size[0] * size[2]);
  for (int64_t i = 0; i < std::ssize(chosen); ++i) chosen[i] = i % size[1];
  keep(kernels.Route(logits, {size[2], /*renormalize=*/false},
                     in.List(chosen).view({size[0], size[2]})));
  return results;
}

Results RouteBackward(const Kernels& kernels, Inputs& in, const Size& size) {
  const auto [tokens, experts, top_k] = size;
  const Tensor logits = MakeLogits(in, size);
  const RoutingGradients gradients{in.Floats({tokens * top_k}), in.Floats({experts}),
                                   in.Floats({tokens})};
  Results results;
  for (const bool renormalize : {false, true}) {
    const RouterOptions options{top_k, renormalize};
    const Routing routing = ReferenceKernels().Route(logits, options, {});
    results.push_back({"the logits' gradient", kernels.RouteBackward(gradients, routing, options)});
  }
  return results;
}

// Few, so that indices repeat.
constexpr int64_t kTableRows = 5;

Results GatherRows(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor table = in.Activations({kTableRows, size[1]});
  const Tensor index = in.Integers({size[0]}, 0, kTableRows);
  return {{"the output", kernels.GatherRows(table, index), Tolerance{}}};
}

Results SumRows(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor table = in.Activations({kTableRows, size[1]});
  const Tensor index = in.Integers({size[0], 3}, kNoRow, kTableRows);
  const Tensor base = in.Activations({size[0], size[1]});
  return {{"the output", kernels.SumRows(table, index, {})},
          {"the output with a base", kernels.SumRows(table, index, base)}};
}

Results ScatterAddRows(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor x = in.Activations({size[0], size[1]});
  const Tensor table = in.Floats({size[2], size[1]});
  // Half go to row 0, as padding does.
  const Tensor index = in.Integers({size[0]}, 0, size[2]).mul(in.Integers({size[0]}, 0, 2));
  kernels.ScatterAddRows(x, index, table);
  return {{"the table's gradient", table}};
}

Results SwiGlu(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor gate_up = in.Floats({size[0], 2 * size[1]}, -6, 6, in.dtype());
  return {{"the output", kernels.SwiGlu(gate_up, in.Floats({size[0]}))}};
}

Results SwiGluBackward(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor gate_up = in.Floats({size[0], 2 * size[1]}, -6, 6, in.dtype());
  const Tensor gradient = in.Activations({size[0], size[1]});
  const SwiGluGradients result = kernels.SwiGluBackward(gradient, gate_up, in.Floats({size[0]}));
  return {{"the input gradient", result.gate_up}, {"the weights' gradient", result.weights}};
}

// Some targets belong to another rank's part of the vocabulary.
Tensor MakeTargets(Inputs& in, const Size& size) { return in.Integers({size[0]}, -3, size[1] + 3); }

Results CrossEntropy(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor logits = in.Floats({size[0], size[1]}, -8, 8, in.dtype());
  const CrossEntropyTerms terms = kernels.CrossEntropy(logits, MakeTargets(in, size));
  return {{"the log-sum-exp", terms.log_sum_exp},
          {"the targets' logits", terms.target_logit, Tolerance{}}};
}

Results CrossEntropyBackward(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor logits = in.Floats({size[0], size[1]}, -8, 8, in.dtype());
  const Tensor targets = MakeTargets(in, size);
  const Tensor log_sum_exp = ReferenceKernels().CrossEntropy(logits, targets).log_sum_exp;
  kernels.CrossEntropyBackward(in.Floats({size[0]}, 1, 2), logits, log_sum_exp, targets);
  return {{"the logits' gradient", logits}};
}

Results Uniform(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor keys = in.Integers({size[0]}, -(int64_t{1} << 61), int64_t{1} << 61);
  return {{"the output", kernels.Uniform(keys, /*first_column=*/5, size[1]), Tolerance{}}};
}

Tensor MakeSlice(Inputs& in, const Size& size, float low, at::ScalarType dtype = at::kFloat) {
  return in.Floats({size[0] + size[1]}, low, 2, dtype).narrow(0, size[1], size[0]);
}

Results SumOfSquares(const Kernels& kernels, Inputs& in, const Size& size) {
  const Tensor overflowed = in.Tabulate({size[0]}, at::kFloat, [&](int64_t i) {
    return i + 1 == size[0] ? std::numeric_limits<float>::infinity() : 1;
  });
  return {{"the sum", kernels.SumOfSquares(MakeSlice(in, size, 1))},
          {"the sum with an infinity", kernels.SumOfSquares(overflowed)}};
}

Results AdamW(const Kernels& kernels, Inputs& in, const Size& size) {
  // Each term is large enough to show.
  constexpr AdamWOptions kOptions{.learning_rate = 0.25,
                                  .beta1 = 0.8,
                                  .beta2 = 0.9,
                                  .epsilon = 0.125,
                                  .weight_decay = 0.3,
                                  .update = 3,
                                  .gradient_scale = 0.7};
  const Tensor gradient = MakeSlice(in, size, -2);
  const AdamWState state{MakeSlice(in, size, -2), MakeSlice(in, size, -2), MakeSlice(in, size, 0)};
  const Tensor weights = MakeSlice(in, size, -2, in.dtype());
  kernels.AdamW(gradient, state, state.master, kOptions);
  kernels.AdamW(gradient, state, weights, kOptions);
  return {{"the master weights", state.master},
          {"the first moment", state.exp_avg},
          {"the second moment", state.exp_avg_sq},
          {"the weights", weights}};
}

struct Trial {
  Kernel kernel;
  Results (*run)(const Kernels&, Inputs&, const Size&);
  std::span<const Size> sizes;
  // The same kernel on gathered rows, for those that gather in their products.
  Results (*run_gathered)(const Kernels&, Inputs&, const Size&) = nullptr;
};

constexpr std::array<Trial, static_cast<size_t>(Kernel::kFp8)> kTrials = {{
    {Kernel::kMultiply, Multiply, kProducts},
    {Kernel::kMultiplyGroups, MultiplyGroups, kGroupedProducts, MultiplyGathered},
    {Kernel::kReduceGroups, ReduceGroups, kGroupedProducts, ReduceGathered},
    {Kernel::kRmsNorm, RmsNorm, kRows},
    {Kernel::kRmsNormBackward, RmsNormBackward, kRows},
    {Kernel::kRope, Rope, kHeads},
    {Kernel::kRopeBackward, RopeBackward, kHeads},
    {Kernel::kRoute, Route, kRouters},
    {Kernel::kRouteBackward, RouteBackward, kRouters},
    {Kernel::kGatherRows, GatherRows, kRows},
    {Kernel::kSumRows, SumRows, kRows},
    {Kernel::kScatterAddRows, ScatterAddRows, kScatters},
    {Kernel::kSwiGlu, SwiGlu, kRows},
    {Kernel::kSwiGluBackward, SwiGluBackward, kRows},
    {Kernel::kCrossEntropy, CrossEntropy, kRows},
    {Kernel::kCrossEntropyBackward, CrossEntropyBackward, kRows},
    {Kernel::kUniform, Uniform, kRows},
    {Kernel::kSumOfSquares, SumOfSquares, kSlices},
    {Kernel::kAdamW, AdamW, kSlices},
    {Kernel::kAttention, Attention, kAttentions},
}};

std::optional<std::string> FindDifference(const Trial& trial, const Kernels& fast,
                                          const at::TensorOptions& options) {
  for (const auto run : {trial.run, fast.GathersInProducts() ? trial.run_gathered : nullptr}) {
    if (run == nullptr) continue;
    for (const Size& size : trial.sizes) {
      auto difference = check::FindDifference(
          options, [&](Inputs& in) { return run(fast, in, size); },
          [&](Inputs& in) { return run(ReferenceKernels(), in, size); });
      if (difference) return difference;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Mismatch> Check(const Kernels& fast, const at::TensorOptions& options) {
  std::vector<Mismatch> mismatches;
  try {
    for (const Trial& trial : kTrials) {
      if (trial.kernel == Kernel::kAttention && fast.attention() == nullptr) continue;
      if (const auto difference = FindDifference(trial, fast, options)) {
        mismatches.push_back({std::string(NameOf(trial.kernel)), *difference});
      }
    }
  } catch (const c10::Error& error) {
    // After a bad access a GPU refuses all work, so the culprit is the kernel before.
    if (mismatches.empty()) throw;
    TORCH_CHECK(false, "the device stopped working after the kernel ", mismatches.back().kernel,
                " failed its check (", mismatches.back().reason,
                "): ", error.what_without_backtrace());
  }
  return mismatches;
}

}  // namespace baton::kernels
