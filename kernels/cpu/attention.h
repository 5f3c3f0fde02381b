#ifndef BATON_KERNELS_CPU_ATTENTION_H_
#define BATON_KERNELS_CPU_ATTENTION_H_

#include "kernels/cpu/isa.h"
#include "kernels/kernels.h"

namespace baton::kernels::cpu {

// Computes only the scores that a query sees, and holds those of a few queries at a time.
// LibTorch's computes the masked half of up to 512 keys too, and needs a whole mask for documents.
class CpuAttention final : public CausalAttention {
 public:
  explicit CpuAttention(Isa isa) : isa_(isa) {}

  Result Attend(const Heads& heads, const Options& options) const override;
  Heads AttendBackward(const Tensor& gradient, const Heads& heads, const Tensor& log_sum_exp,
                       const Options& options) const override;

 private:
  const Isa isa_;
};

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_ATTENTION_H_
