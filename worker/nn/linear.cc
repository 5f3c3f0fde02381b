// The operations that multiply by a weight.

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <utility>

#include "spec/logits.h"
#include "worker/nn/operations.h"

namespace baton::nn {

using kernels::GatheredRows;

// The three products of one weight. An `index` picks the rows of the tensor before it.
class Operations::Product {
 public:
  Product(Operations& operations, Parameter& weight, SharedGroups rows)
      : operations_(operations),
        weight_(weight),
        products_(weight.products == nullptr ? operations.plain_ : *weight.products),
        matrix_(weight.weight.flatten(rows == nullptr ? 0 : 1, -2)),
        rows_(std::move(rows)) {}

  // Each result's rows are summed by `sums`, if that is defined, as in Kernels::SumRows.
  Tensor Output(const GatheredRows& input, const Tensor& sums = {}, const Tensor& base = {}) const {
    const GatheredRows x = Readable(input);
    return Summed(Gathers() ? kernels().MultiplyGathered(x, matrix_.mT(), *rows_)
                            : products_.Output(x.matrix, matrix_, rows_.get()),
                  sums, base);
  }

  // Returns the input's gradient.
  Tensor Backward(const GatheredRows& gradient, const GatheredRows& input,
                  const Tensor& sums = {}) const {
    const GatheredRows readable = Readable(gradient);
    Tensor result =
        Summed(Gathers() ? kernels().MultiplyGathered(readable, matrix_, *rows_)
                         : products_.InputGradient(readable.matrix, matrix_, rows_.get()),
               sums, {});
    // Work that is put off holds the smaller form.
    operations_.WithWeightGradients([*this, held = operations_.defer_ ? gradient : readable,
                                     input] { WeightGradient(Readable(held), Readable(input)); });
    return result;
  }

 private:
  const kernels::Kernels& kernels() const { return operations_.kernels_; }

  bool Gathers() const {
    return rows_ != nullptr && &products_ == &operations_.plain_ && kernels().GathersInProducts();
  }

  // In the weight's dtype, and copied together unless the product can gather.
  GatheredRows Readable(const GatheredRows& rows) const {
    const Tensor matrix = rows.matrix.type_as(matrix_);
    if (Gathers() || !rows.index.defined()) return {matrix, rows.index};
    return {kernels().GatherRows(matrix, rows.index)};
  }

  // Rows that a product left in fp32 are rounded only after their sum.
  Tensor Summed(const Tensor& rows, const Tensor& sums, const Tensor& base) const {
    if (!sums.defined()) return rows.type_as(matrix_);
    return kernels()
        .SumRows(rows, sums, base.defined() ? base.type_as(rows) : base)
        .type_as(matrix_);
  }

  void WeightGradient(const GatheredRows& gradient, const GatheredRows& input) const {
    const Tensor out = weight_.gradient.view_as(matrix_);
    if (Gathers()) {
      kernels().ReduceGathered(gradient, input, *rows_, out, weight_.NextWrite());
    } else {
      products_.WeightGradient(gradient.matrix, input.matrix, rows_.get(), out,
                               weight_.NextWrite());
    }
  }

  Operations& operations_;
  Parameter& weight_;
  const Products& products_;
  Tensor matrix_;
  SharedGroups rows_;
};

Tensor Operations::Linear(const Operand& x, Parameter& weight) {
  return Multiply(x, weight, nullptr, {});
}

Tensor Operations::GroupedLinear(const Operand& x, Parameter& weight, const SharedGroups& rows,
                                 const Ends& ends) {
  return Multiply(x, weight, rows, ends);
}

Tensor Operations::Multiply(const Operand& x, Parameter& weight, const SharedGroups& rows,
                            const Ends& ends) {
  const Product product(*this, weight, rows);
  const Tensor input = Plain(x.value);
  const Tensor output =
      product.Output({input, ends.permute.source}, ends.combine.destinations, Plain(ends.base));
  return Differentiable(
      {x.value, ends.base}, {output},
      [product, kept = x.remake ? Tensor() : input, remake = x.remake, permute = ends.permute,
       combined = ends.combine.source, dtype = input.scalar_type()](const Tensors& gradients) {
        const Tensor result =
            product.Backward({Plain(gradients[0]), combined},
                             {remake ? remake() : kept, permute.source}, permute.destinations);
        return Tensors{result.to(dtype), gradients[0]};
      })[0];
}

namespace {

// Of the whole vocabulary, from those of each rank's part.
kernels::CrossEntropyTerms Joined(const kernels::CrossEntropyTerms& own,
                                  const comm::Communicator& group) {
  if (!group.connected()) return own;
  const Tensor terms = Operations::AllGather(at::stack({own.log_sum_exp, own.target_logit}), group)
                           .view({group.size(), 2, -1});
  return {terms.select(1, 0).logsumexp(0), terms.select(1, 1).sum(0)};
}

}  // namespace

Tensor Operations::OutputLoss(const Tensor& x, Parameter& weight, const Tensor& targets,
                              const comm::Communicator& group, const Tensor& total) {
  const auto run = [=, this, &group, product = Product(*this, weight, nullptr), input = Plain(x),
                    first_token = weight.box.offsets[0]](const Tensor& loss_gradient) {
    const int64_t rows = spec::LogitRowsAtOnce(input.size(0), input.size(1));
    const Tensor labels = targets.sub(first_token);
    const Tensor counted = targets.ne(kIgnoredTarget);
    Tensors gradients;
    for (int64_t first = 0; first < input.size(0); first += rows) {
      const auto part = [&](const Tensor& all) { return all.slice(0, first, first + rows); };
      const Tensor logits = product.Output({part(input)});
      const auto [log_sum_exp, target_logit] =
          Joined(kernels_.CrossEntropy(logits, part(labels)), group);
      if (total.defined()) total.add_(log_sum_exp.sub(target_logit).where(part(counted), 0).sum());
      if (!loss_gradient.defined()) continue;
      kernels_.CrossEntropyBackward(part(counted).mul(loss_gradient), logits, log_sum_exp,
                                    part(labels));
      gradients.push_back(product.Backward({logits}, {part(input)}));
    }
    return gradients.size() > 1 ? Tensors{at::cat(gradients)} : gradients;
  };
  if (!at::GradMode::is_enabled()) run({});
  return Differentiable({x}, {x.new_empty({}, at::kFloat)},
                        [run](const Tensors& gradients) { return run(gradients[0]); })[0];
}

}  // namespace baton::nn
