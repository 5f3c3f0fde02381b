#ifndef BATON_PLANNER_FOOTPRINTS_H_
#define BATON_PLANNER_FOOTPRINTS_H_

#include "baton/v1/job.pb.h"
#include "planner/shapes.h"

// The parts of a layer that are made of many small operations, each summed up in a few numbers.

namespace baton::planner {

// In bytes, for one microbatch on one rank.
struct Footprint {
  // From the forward until the backward.
  double kept = 0;
  // What stays after the backward if its weight gradients are deferred.
  double operands = 0;
  // What each pass needs for a moment, beside all that is kept.
  double forward_extra = 0;
  double backward_extra = 0;
};

// Each of these starts at a normalized input, which it counts as kept.

// Any but plain rotary attention, which is followed tensor by tensor.
bool HasSummedAttention(const v1::Model& model);
Footprint SelfAttention(const v1::JobSpec& job, const Shapes& s);
Footprint CrossAttention(const v1::JobSpec& job, const Shapes& s);
Footprint DenseMlp(const v1::Model& model, const Shapes& s, double width);

// What a layer with experts has beyond the fused router and the routed experts.
Footprint BesideExperts(const v1::Model& model, const Shapes& s);

// Of dropout on the rank's own tokens.
Footprint Dropout(const v1::Model& model, const Shapes& s);

// How many tensors of its hidden width an MLP keeps. An expert also weighs its rows.
double HiddenCopies(const v1::Model& model, const Shapes& s, bool expert);
// Whether the last of those, the input of the second product, is instead made again in the
// backward.
bool RemakesActivation(const v1::Model& model);

}  // namespace baton::planner

#endif  // BATON_PLANNER_FOOTPRINTS_H_
