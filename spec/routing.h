#ifndef BATON_SPEC_ROUTING_H_
#define BATON_SPEC_ROUTING_H_

#include "baton/v1/job.pb.h"

namespace baton::spec {

// Whether the fused kernel can route, where no token is padding and experts have no capacity.
inline bool SuitsFusedRouter(const v1::Moe& moe) {
  return moe.score() != v1::SCORE_SIGMOID && moe.gate() != v1::GATE_GSHARD &&
         moe.gate() != v1::GATE_NOISY && moe.balance_scope() != v1::BALANCE_SCOPE_SEQUENCE &&
         moe.num_groups() <= 1 && !moe.selection_bias();
}

}  // namespace baton::spec

#endif  // BATON_SPEC_ROUTING_H_
