#ifndef BATON_SPEC_LOGITS_H_
#define BATON_SPEC_LOGITS_H_

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"

namespace baton::spec {

// How many of a microbatch's `tokens` have their logits computed together. Each such part reads the
// output layer and updates its gradient anew, so parts as large as that weight cost little time.
inline int64_t LogitRowsAtOnce(int64_t tokens, int64_t hidden_size) {
  constexpr int64_t kFewest = 512;
  const int64_t most = std::max(kFewest, hidden_size);
  const int64_t parts = std::max<int64_t>(1, CeilDivide(tokens, most));
  return CeilDivide(tokens, parts);
}

}  // namespace baton::spec

#endif  // BATON_SPEC_LOGITS_H_
