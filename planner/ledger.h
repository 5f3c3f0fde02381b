#ifndef BATON_PLANNER_LEDGER_H_
#define BATON_PLANNER_LEDGER_H_

#include <algorithm>
#include <vector>

namespace baton::planner {

// What a stretch of work does to the bytes in use, relative to its start.
struct Swing {
  double net = 0;
  double peak = 0;

  // Appends a later stretch.
  Swing& operator+=(const Swing& next) {
    peak = std::max(peak, net + next.peak);
    net += next.net;
    return *this;
  }
};

// The allocations of one pass. Like the engine's, it is cut into turns by its all-to-alls.
class Ledger {
 public:
  void Take(double bytes) { turns_.back() += {bytes, bytes}; }
  void Drop(double bytes) { turns_.back().net -= bytes; }
  // Taken and dropped at once.
  void Borrow(double bytes) { turns_.back() += {0, bytes}; }
  void EndTurn() { turns_.emplace_back(); }

  void Append(const Ledger& next) {
    turns_.back() += next.turns_.front();
    turns_.insert(turns_.end(), next.turns_.begin() + 1, next.turns_.end());
  }

  Swing Total() const {
    Swing total;
    for (const Swing& turn : turns_) total += turn;
    return total;
  }

  // The two passes of a pair, which alternate.
  static Swing InTurns(const Ledger& forward, const Ledger& backward) {
    Swing total;
    for (size_t i = 0; i < std::max(forward.turns_.size(), backward.turns_.size()); ++i) {
      if (i < forward.turns_.size()) total += forward.turns_[i];
      if (i < backward.turns_.size()) total += backward.turns_[i];
    }
    return total;
  }

 private:
  std::vector<Swing> turns_ = {Swing()};
};

}  // namespace baton::planner

#endif  // BATON_PLANNER_LEDGER_H_
