#ifndef BATON_SPEC_FLOPS_H_
#define BATON_SPEC_FLOPS_H_

#include <vector>

#include "baton/v1/job.pb.h"

namespace baton::spec {

// The arithmetic of one sample's forward pass. It counts matrix products alone, as if no token were
// padding or dropped. A backward pass has twice as much.
struct Flops {
  // Products with a weight, the routed experts' among them.
  double weights = 0;
  double routed_experts = 0;
  // Scores and weighted values; of causal attention, only the half that is not masked.
  double attention = 0;

  double total() const { return weights + attention; }
};

// One entry for each block (see Blocks) of a job whose model and data are resolved.
std::vector<Flops> ForwardFlops(const v1::JobSpec& job);

}  // namespace baton::spec

#endif  // BATON_SPEC_FLOPS_H_
