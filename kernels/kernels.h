#ifndef BATON_KERNELS_KERNELS_H_
#define BATON_KERNELS_KERNELS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>

#include "kernels/row_groups.h"

namespace baton::kernels {

using at::Tensor;

// Whether a result replaces what its destination holds or is added to it.
enum class Write { kOverwrite, kAccumulate };

inline constexpr int64_t kNoRow = -1;

struct Normalized {
  Tensor output;
  Tensor inverse_rms;  // [rows] fp32
};

struct Rotary {
  Tensor cosine, sine;  // [sequence, head_dim / 2] fp32
  // [head_dim] fp32 each, or undefined without QK-norm.
  Tensor query_gain, key_gain;
  double epsilon = 0;
};

// Each is [batch, sequence, heads or kv_heads, head_dim].
struct Heads {
  Tensor query, key, value;
};

// Row i is matrix[index[i]]. Without an index, the rows are the matrix's own.
struct GatheredRows {
  Tensor matrix;
  Tensor index = {};
};

struct RouterOptions {
  int64_t top_k = 1;
  bool renormalize = true;
};

// Each of the tokens x top_k choices has a slot. Slots are ordered by expert, then by token.
struct Routing {
  Tensor probabilities;       // [tokens, experts] fp32
  Tensor log_sum_exp;         // [tokens] fp32
  Tensor experts;             // [tokens, top_k] int64, best first
  Tensor slot_of_choice;      // [tokens, top_k] int64
  Tensor token_of_slot;       // [slots] int64
  Tensor weight_of_slot;      // [slots] fp32
  Tensor counts;              // [experts] int64
  Tensor probability_totals;  // [experts] fp32, summed over tokens
};

// Of the Routing's members of the same names.
struct RoutingGradients {
  Tensor weight_of_slot, probability_totals, log_sum_exp;
};

struct SwiGluGradients {
  Tensor gate_up;
  Tensor weights;
};

// Each is [rows] fp32. A row's loss is the first minus the second.
struct CrossEntropyTerms {
  Tensor log_sum_exp;
  Tensor target_logit;
};

struct AdamWOptions {
  double learning_rate = 0;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  double weight_decay = 0;
  // Counts the updates from 1, this one included.
  int64_t update = 1;
  // Clipping multiplies the gradient by this.
  double gradient_scale = 1;
};

// Flat fp32 tensors of one size.
struct AdamWState {
  Tensor master, exp_avg, exp_avg_sq;
};

// Attention in which a token sees itself and those before it. Several query heads may share a key.
class CausalAttention {
 public:
  struct Options {
    // Of the products of queries and keys.
    double scale = 1;
    // If defined, a token sees only its own document. It is int32 [documents + 1]: each one's first
    // token among all samples', then their end.
    Tensor starts = {};
  };
  struct Result {
    Tensor output;       // [batch, sequence, heads, the size of a value]
    Tensor log_sum_exp;  // [batch, heads, sequence] fp32
  };

  virtual ~CausalAttention() = default;

  virtual Result Attend(const Heads& heads, const Options& options) const = 0;
  virtual Heads AttendBackward(const Tensor& gradient, const Heads& heads,
                               const Tensor& log_sum_exp, const Options& options) const = 0;
};

// The fused operations of a training step, without autograd. Activations are fp32, bf16 or fp16,
// and arithmetic is in fp32. Tensors are contiguous unless a method says otherwise. A parameter's
// gradient is an fp32 tensor that the method adds to. Implementations hold no state that changes.
class Kernels {
 public:
  virtual ~Kernels() = default;

  virtual std::string Name() const = 0;

  // out[m, n] = a[m, k] x b[k, n]. `a` and `b` may be transposed; `out` has their dtype or fp32.
  virtual void Multiply(const Tensor& a, const Tensor& b, const Tensor& out, Write write) const = 0;
  // result[rows of g] = a[rows of g] x b[g], where b is [groups, k, n] and may be transposed.
  // This and the next call Multiply for each group, unless they are overridden.
  virtual Tensor MultiplyGroups(const Tensor& a, const Tensor& b, const RowGroups& rows) const;
  // out[g] = transposed a[rows of g] x b[rows of g], in fp32.
  virtual void ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows,
                            const Tensor& out, Write write) const;

  // Those two again, for use only where GathersInProducts: they then read the rows in place. The
  // first's result is fp32, so that a sum of its rows can be rounded once.
  virtual bool GathersInProducts() const { return false; }
  virtual Tensor MultiplyGathered(const GatheredRows& a, const Tensor& b,
                                  const RowGroups& rows) const;
  virtual void ReduceGathered(const GatheredRows& a, const GatheredRows& b, const RowGroups& rows,
                              const Tensor& out, Write write) const;

  // Null where LibTorch's is used.
  virtual const CausalAttention* attention() const { return nullptr; }

  virtual Normalized RmsNorm(const Tensor& x, const Tensor& gain, double epsilon) const = 0;
  // Adds `residual_gradient`, if defined, to the result.
  virtual Tensor RmsNormBackward(const Tensor& gradient, const Tensor& residual_gradient,
                                 const Tensor& x, const Tensor& inverse_rms, const Tensor& gain,
                                 const Tensor& gain_gradient) const = 0;

  // Splits [batch, sequence, kv_heads, queries_per_kv_head + 2, head_dim], then normalises and
  // rotates the queries and keys. Element i of a head turns with element i + head_dim / 2.
  virtual Heads Rope(const Tensor& qkv, const Rotary& rotary) const = 0;
  // Without gains it uses only the shape of `qkv`, which then need not hold any values.
  virtual Tensor RopeBackward(const Heads& gradients, const Tensor& qkv, const Rotary& rotary,
                              const Tensor& query_gain_gradient,
                              const Tensor& key_gain_gradient) const = 0;

  // Softmax, top-k and the sort by expert, from fp32 [tokens, experts]. If `chosen` is defined, it
  // is an earlier result's `experts`, and takes the place of the top-k.
  virtual Routing Route(const Tensor& logits, const RouterOptions& options,
                        const Tensor& chosen) const = 0;
  virtual Tensor RouteBackward(const RoutingGradients& gradients, const Routing& routing,
                               const RouterOptions& options) const = 0;

  // result[i] = x[index[i]]. It permutes tokens, and is the gradient of SumRows.
  virtual Tensor GatherRows(const Tensor& x, const Tensor& index) const = 0;
  // result[i] = base[i] + the sum over j of x[index[i, j]]; `base` may be undefined, and
  // an index of kNoRow adds nothing. It combines the experts' outputs, and is the gradient of the
  // permutation.
  virtual Tensor SumRows(const Tensor& x, const Tensor& index, const Tensor& base) const = 0;
  // out[index[i]] += x[i], in a fixed order. `out` is fp32.
  virtual void ScatterAddRows(const Tensor& x, const Tensor& index, const Tensor& out) const = 0;

  // silu(gate) * up * weight, from [rows, 2 * width] and fp32 [rows].
  virtual Tensor SwiGlu(const Tensor& gate_up, const Tensor& weights) const = 0;
  virtual SwiGluGradients SwiGluBackward(const Tensor& gradient, const Tensor& gate_up,
                                         const Tensor& weights) const = 0;

  // The logits may be part of the vocabulary. A target outside them has a logit of zero.
  virtual CrossEntropyTerms CrossEntropy(const Tensor& logits, const Tensor& targets) const = 0;
  // Overwrites the logits with their gradient, as they are a step's largest activation.
  // `log_sum_exp` is over the whole vocabulary, and like `loss_gradient` has one entry a row.
  virtual void CrossEntropyBackward(const Tensor& loss_gradient, const Tensor& logits,
                                    const Tensor& log_sum_exp, const Tensor& targets) const = 0;

  // fp32 [rows, count], uniform between 0 and 1 and never either. Element j of a row depends only
  // on its int64 key and on first_column + j, and has the same bits on every device.
  virtual Tensor Uniform(const Tensor& keys, int64_t first_column, int64_t count) const = 0;

  // An fp64 scalar, from fp32.
  virtual Tensor SumOfSquares(const Tensor& x) const = 0;
  // Also rounds the new master weights into `weights`, unless they are the same memory.
  virtual void AdamW(const Tensor& gradient, const AdamWState& state, const Tensor& weights,
                     const AdamWOptions& options) const = 0;
};

}  // namespace baton::kernels

#endif  // BATON_KERNELS_KERNELS_H_
