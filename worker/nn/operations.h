#ifndef BATON_WORKER_NN_OPERATIONS_H_
#define BATON_WORKER_NN_OPERATIONS_H_

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "kernels/kernels.h"
#include "worker/comm/communicator.h"
#include "worker/nn/autograd.h"
#include "worker/nn/parameter.h"
#include "worker/nn/products.h"
#include "worker/nn/token_rows.h"

namespace baton::nn {

// A target that adds nothing to the loss.
inline constexpr int64_t kIgnoredTarget = -1;

// Shared, so that all of a layer's products fetch the sizes to the host at most once.
using SharedGroups = std::shared_ptr<const kernels::RowGroups>;

// Moves rows, with any number of copies of each. Without a `source` it leaves them as they are.
struct Permutation {
  // For each row of the result, the row that it copies.
  Tensor source = {};
  // [rows before, the most copies]: where each one's copies are, and then kernels::kNoRow.
  Tensor destinations = {};

  bool moves() const { return source.defined(); }
};

// The input of a product. One that is cheap to make again is not kept for the weight's gradient.
struct Operand {
  Operand(Tensor value, std::function<Tensor()> remake = {})  // NOLINT(google-explicit-constructor)
      : value(std::move(value)), remake(std::move(remake)) {}

  Tensor value;
  std::function<Tensor()> remake;
};

// What a grouped product does at its two ends. It keeps neither the permuted input nor the permuted
// gradient of its output, and on some devices never makes them.
struct Ends {
  // As Operations::Permute.
  Permutation permute = {};
  // As Operations::Combine.
  Permutation combine = {};
  Tensor base = {};
};

// The differentiable operations of one microbatch. It must outlive their backward.
class Operations {
 public:
  explicit Operations(const kernels::Kernels& kernels) : kernels_(kernels), plain_(kernels) {}
  Operations(const Operations&) = delete;
  Operations& operator=(const Operations&) = delete;

  // Every product with a weight is one of these two, or OutputLoss. The weight's dimensions before
  // the last are the outputs; x is [rows, inputs], and is converted to the weight's dtype.
  Tensor Linear(const Operand& x, Parameter& weight);
  // As Linear, with one weight for each group along the first dimension.
  Tensor GroupedLinear(const Operand& x, Parameter& weight, const SharedGroups& rows,
                       const Ends& ends);

  // Makes the backward of all three keep their weight gradients for ComputeWeightGradients.
  void DeferWeightGradients() { defer_ = true; }
  void ComputeWeightGradients();
  // Calls `action` now, or in its turn among the deferred weight gradients.
  void WithWeightGradients(std::function<void()> action);

  // Gives zeros for tokens outside this rank's part of the table.
  Tensor Embed(const Tensor& tokens, Parameter& table);

  // Joins the rows of the group's ranks.
  static Tensor AllGather(const Tensor& x, const comm::Communicator& group);
  // Sums over the group, and keeps this rank's rows. It overwrites x.
  static Tensor ReduceScatter(const Tensor& x, const comm::Communicator& group);

  struct Branch {
    Tensor normalized;
    // The input again. Using this one folds the sum of its two gradients into the norm's kernel.
    Tensor residual;
  };
  Branch RmsNorm(const Tensor& x, Parameter& gain, double epsilon);

  // `rotary` holds the tables; the gains are null without QK-norm.
  kernels::Heads Rope(const Tensor& qkv, kernels::Rotary rotary, Parameter* query_gain,
                      Parameter* key_gain);

  // The members that RoutingGradients names are differentiable.
  kernels::Routing Route(const Tensor& logits, const kernels::RouterOptions& options,
                         const Tensor& chosen);

  Tensor Permute(const Tensor& x, const Permutation& permutation);
  // Undoes Permute: sums the copies of each row, and adds `base` if it is defined.
  Tensor Combine(const Tensor& x, const Permutation& permutation, const Tensor& base = {});

  Operand SwiGlu(const Tensor& gate_up, const Tensor& weights);

  Tensor Uniform(const Tensor& keys, int64_t count) const {
    return kernels_.Uniform(keys.contiguous(), 0, count);
  }
  // Of [rows, columns], with a key for each row. `x` may be part of wider rows, from
  // `first_column`.
  Tensor Dropout(const Tensor& x, double rate, const Tensor& keys, int64_t first_column = 0) const;
  // Of this tensor rank's rows, in training only.
  Tensor Dropout(const Tensor& x, double rate, const TokenRows& rows, Site site) const {
    return rows.InTraining(rate) > 0 ? Dropout(x, rate, rows.OwnKeys(site)) : x;
  }

  // Adds the cross-entropy of Linear(x, weight), summed over rows, to the fp64 `total` if that is
  // defined. Each rank of `group` has part of the vocabulary. Only a few rows' logits exist at a
  // time, unless weight gradients are deferred: with gradients on, all the work is left to the
  // backward, which needs them too. The result stands for the loss in the graph, and has no value.
  Tensor OutputLoss(const Tensor& x, Parameter& weight, const Tensor& targets,
                    const comm::Communicator& group, const Tensor& total);

  // Null where LibTorch's is used.
  const kernels::CausalAttention* attention() const { return kernels_.attention(); }

 private:
  class Product;

  Tensor Multiply(const Operand& x, Parameter& weight, const SharedGroups& rows, const Ends& ends);

  const kernels::Kernels& kernels_;
  const PlainProducts plain_;
  bool defer_ = false;
  std::vector<std::function<void()>> deferred_;
};

}  // namespace baton::nn

#endif  // BATON_WORKER_NN_OPERATIONS_H_
