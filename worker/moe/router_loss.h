#ifndef BATON_WORKER_MOE_ROUTER_LOSS_H_
#define BATON_WORKER_MOE_ROUTER_LOSS_H_

#include <cstdint>

#include "baton/v1/job.pb.h"
#include "kernels/kernels.h"

namespace baton::moe {

// The part of a microbatch's balance loss and z-loss that comes from the tokens of `routing`, or
// undefined if both are off. `counts` and `tokens` are those of the whole microbatch. The result is
// multiplied by `tokens`, so that dividing by the step's tokens weighs each microbatch by its
// share.
at::Tensor RouterLoss(const v1::Moe& settings, const kernels::Routing& routing,
                      const at::Tensor& counts, int64_t tokens);

}  // namespace baton::moe

#endif  // BATON_WORKER_MOE_ROUTER_LOSS_H_
