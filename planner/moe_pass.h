#ifndef BATON_PLANNER_MOE_PASS_H_
#define BATON_PLANNER_MOE_PASS_H_

#include <algorithm>
#include <cmath>

#include "parameters/declaration.h"
#include "planner/footprints.h"
#include "planner/pass.h"

namespace baton::planner {

// Writes the part of a pass from a layer's router to the sum of its experts, following worker/moe.
class MoePass {
 public:
  // `pass` must outlive it.
  explicit MoePass(Pass& pass) : pass_(pass) {}

  void Forward();
  void Backward();

  // The bytes of the router's choices, which the caller keeps even if it recomputes the rest.
  double choices() const {
    return s_.rows * (3 * kIndex + kFloat) + (reorders_ ? arrivals_ * 3 * kIndex : 0) +
           (shares_ ? (arrivals_ + 3 * s_.rows) * kIndex : 0);
  }

 private:
  static constexpr double kIndex = 8;

  // The slots that this rank's experts receive.
  double Arrivals() const;
  void ToExperts();
  void FromExperts();
  void Route();
  void RouteBackward();
  void Experts();
  // From slots to what the experts return.
  void Sum();
  void ExpertsBackward();

  Pass& pass_;
  const Shapes& s_ = pass_.s;
  const bool exchanges_ = pass_.job.parallelism().expert() > 1;
  const double own_experts_ = s_.experts / pass_.job.parallelism().expert();
  const bool reorders_ = exchanges_ && own_experts_ > 1;
  // One copy of a token may serve several experts.
  const bool shares_ = reorders_ && pass_.model.moe().top_k() > 1;
  const bool permutes_ = reorders_ || !exchanges_;
  const double arrivals_ = Arrivals();
  const double hidden_copies_ = HiddenCopies(pass_.model, s_, /*expert=*/true);

  // The rest are bytes. The router works in fp32.
  const double router_input_ = s_.element < kFloat ? pass_.AsFloats(pass_.own) : 0;
  const double scores_ = s_.own_tokens * s_.experts * kFloat;
  const double sent_ = (shares_ ? std::ceil(s_.copies) : s_.rows) * s_.hidden * s_.element;
  const double by_slot_ = arrivals_ * s_.hidden * s_.element;
  // What the experts take and return. No rank gets a token twice.
  const double received_ = !exchanges_ ? pass_.own
                                       : std::min(std::ceil(sent_ * arrivals_ / s_.rows),
                                                  pass_.own* pass_.job.parallelism().expert());
  // Only the CPU's plain products gather their rows themselves.
  const double gathered_ =
      permutes_ && (!pass_.on_cpu || pass_.job.precision().has_fp8()) ? by_slot_ : 0;
  const double expert_hidden_ = arrivals_ * s_.expert_hidden * s_.element;
  const double remade_ = RemakesActivation(pass_.model) ? expert_hidden_ : 0;
  const double gate_up_ = (IsGated(pass_.model.activation()) ? 2 : 1) * expert_hidden_;
};

}  // namespace baton::planner

#endif  // BATON_PLANNER_MOE_PASS_H_
