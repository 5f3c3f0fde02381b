#ifndef BATON_PLANNER_PASS_H_
#define BATON_PLANNER_PASS_H_

#include <utility>

#include "baton/v1/job.pb.h"
#include "planner/activations.h"
#include "planner/footprints.h"
#include "planner/ledger.h"
#include "planner/shapes.h"

namespace baton::planner {

// The ledger of one pass through a block, with what the engine's common operations do to it.
class Pass {
 public:
  // `job` must outlive it. With `defer`, a backward keeps the operands of its weight gradients.
  Pass(const v1::JobSpec& job, const BlockKind& kind, const Allowances& allowances, bool defer)
      : job(job), s(job, kind), allowances(allowances), defer(defer) {}

  Ledger Finish() && { return std::move(ledger_); }

  void Take(double bytes) { ledger_.Take(bytes); }
  void Drop(double bytes) { ledger_.Drop(bytes); }
  void Borrow(double bytes) { ledger_.Borrow(bytes); }
  void EndTurn() { ledger_.EndTurn(); }
  double InUse() const { return ledger_.Total().net; }
  void Replace(double old_bytes, double new_bytes) {
    Take(new_bytes);
    Drop(old_bytes);
  }
  // Those of a weight gradient.
  void DropOperands(double bytes) { Drop(defer ? 0 : bytes); }
  double AsFloats(double bytes) const { return bytes / s.element * kFloat; }

  void Product(double bytes) {
    Take(bytes);
    // The CPU's products sum into fp32, and round afterwards.
    if (on_cpu && s.element < kFloat) Borrow(AsFloats(bytes));
  }

  void Gather() { Take(gathered); }

  void Norm() { Take(own); }

  // Frees the norm's input, and replaces the gradient.
  void NormBackward() {
    Take(own);
    Drop(2 * own);
  }

  void Forward(const Footprint& part) {
    Take(part.kept);
    Borrow(part.forward_extra);
  }

  void Backward(const Footprint& part) {
    Borrow(part.backward_extra);
    Drop(part.kept);
    if (defer) Take(part.operands);
  }

  const v1::JobSpec& job;
  const Shapes s;
  const Allowances allowances;
  const bool defer;
  const v1::Model& model = job.model();
  const v1::Recompute recompute = job.training().recompute();
  const bool on_cpu = job.device() == v1::DEVICE_CPU;

  // The bytes of the hidden states of the rank's own tokens, of all, and of a gather's result.
  const double own = s.state_bytes();
  const double whole = own * s.tensor;
  const double gathered = s.tensor > 1 ? whole : 0;

 private:
  Ledger ledger_;
};

}  // namespace baton::planner

#endif  // BATON_PLANNER_PASS_H_
