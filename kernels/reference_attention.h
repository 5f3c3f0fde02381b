#ifndef BATON_KERNELS_REFERENCE_ATTENTION_H_
#define BATON_KERNELS_REFERENCE_ATTENTION_H_

#include "kernels/kernels.h"

namespace baton::kernels {

// Defines the results. It holds every score at once, so nothing trains with it.
class ReferenceAttention final : public CausalAttention {
 public:
  Result Attend(const Heads& heads, const Options& options) const override;
  Heads AttendBackward(const Tensor& gradient, const Heads& heads, const Tensor& log_sum_exp,
                       const Options& options) const override;
};

}  // namespace baton::kernels

#endif  // BATON_KERNELS_REFERENCE_ATTENTION_H_
