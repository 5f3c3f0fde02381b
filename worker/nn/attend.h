#ifndef BATON_WORKER_NN_ATTEND_H_
#define BATON_WORKER_NN_ATTEND_H_

#include "kernels/kernels.h"
#include "worker/nn/documents.h"
#include "worker/nn/operations.h"

namespace baton::nn {

struct AttendOptions {
  // Of the products of queries and keys.
  double scale = 1;
  // The queries are the last of the keys' tokens, and see none after their own.
  bool causal = false;
  // If given, a query sees only its own document. It goes with `causal`, and without a bias.
  const Documents* documents = nullptr;
  // Added to the scores, if defined. It broadcasts to [batch, heads, queries, keys].
  Tensor bias = {};
  double dropout = 0;
  // [batch, heads, queries], if there is dropout.
  Tensor dropout_keys = {};
};

// Returns [batch * queries, heads * the size of a value]. Only a bias, dropout, or documents on a
// CPU without Baton's own kernel take memory for queries x keys.
Tensor Attend(const Operations& operations, const kernels::Heads& heads, AttendOptions options);

}  // namespace baton::nn

#endif  // BATON_WORKER_NN_ATTEND_H_
