#ifndef BATON_WORKER_MOE_MLP_H_
#define BATON_WORKER_MOE_MLP_H_

#include "baton/v1/job.pb.h"
#include "worker/nn/operations.h"
#include "worker/nn/parameter.h"
#include "worker/nn/token_rows.h"

namespace baton::moe {

// From an MLP's first product to the input of its second. `weights` is fp32 [rows], and multiplies
// them; it may be undefined.
nn::Operand Activate(nn::Operations& operations, v1::Activation activation,
                     const nn::Tensor& gate_up, const nn::Tensor& weights);

// An MLP that every token passes through. A tensor rank has part of its width.
class DenseMlp {
 public:
  DenseMlp(const v1::Model& model, nn::Parameter& gate_up, nn::Parameter& down, nn::Site site)
      : activation_(model.activation()),
        dropout_(model.activation_dropout()),
        gate_up_(gate_up),
        down_(down),
        site_(site) {}

  // This tensor rank's rows, to the same shape.
  nn::Tensor operator()(nn::Operations& operations, const nn::Tensor& x,
                        const nn::TokenRows& rows) const;

 private:
  v1::Activation activation_;
  double dropout_;
  nn::Parameter& gate_up_;
  nn::Parameter& down_;
  nn::Site site_;
};

}  // namespace baton::moe

#endif  // BATON_WORKER_MOE_MLP_H_
