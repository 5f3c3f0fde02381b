#include "worker/moe/router_loss.h"

#include <algorithm>

namespace baton::moe {

at::Tensor RouterLoss(const v1::Moe& settings, const kernels::Routing& routing,
                      const at::Tensor& counts, int64_t tokens) {
  at::Tensor loss;
  if (settings.aux_loss_coeff() > 0) {
    const double factor = settings.aux_loss_coeff() * settings.num_experts() / settings.top_k() /
                          std::max<int64_t>(tokens, 1);
    loss = routing.probability_totals.dot(counts.mul(factor));
  }
  if (settings.z_loss_coeff() > 0) {
    const at::Tensor z = routing.log_sum_exp.dot(routing.log_sum_exp).mul(settings.z_loss_coeff());
    loss = loss.defined() ? loss.add(z) : z;
  }
  return loss;
}

}  // namespace baton::moe
