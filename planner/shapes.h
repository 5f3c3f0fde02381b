#ifndef BATON_PLANNER_SHAPES_H_
#define BATON_PLANNER_SHAPES_H_

#include "baton/v1/job.pb.h"

namespace baton::planner {

// The dimensions of one microbatch on one rank, for a resolved job whose dtype is decided. They are
// doubles because their products overflow 64 bits sooner than one expects.
struct Shapes {
  explicit Shapes(const v1::JobSpec& job)
      : tensor(job.parallelism().tensor()),
        element(job.precision().dtype() == v1::DTYPE_FP32 ? 4 : 2),
        sequence(job.data().sequence_length()),
        tokens(sequence * job.training().micro_batch_size()),
        own_tokens(tokens / tensor),
        rows(own_tokens * job.model().moe().top_k()),
        hidden(job.model().hidden_size()),
        heads(job.model().num_attention_heads() / tensor),
        queries(heads * job.model().head_dim()),
        qkv(queries + 2 * (job.model().num_kv_heads() / tensor) * job.model().head_dim()),
        experts(job.model().moe().num_experts()),
        expert_hidden(job.model().moe().expert_hidden_size()),
        vocabulary(job.model().vocab_size() / tensor) {}

  // The bytes that pass from block to block.
  double boundary_bytes() const { return own_tokens * hidden * element; }

  double tensor;
  // The bytes of an activation.
  double element;
  double sequence;
  // Attention and the head see all of a microbatch's tokens, and the rest only the rank's own.
  double tokens;
  double own_tokens;
  // One for each choice of an expert.
  double rows;

  // Widths. Those that tensor ranks share are this rank's part.
  double hidden;
  double heads;
  double queries;
  double qkv;
  double experts;
  double expert_hidden;
  double vocabulary;
};

// Those of one data-parallel replica in one step.
inline int Microbatches(const v1::JobSpec& job) {
  return job.training().global_batch_size() / job.training().micro_batch_size() /
         job.parallelism().data();
}

// One value for each kind of block (see spec::Blocks).
template <typename T>
struct ByBlock {
  T embedding;
  T layer;
  T head;
  // Of multi-token prediction.
  T module;

  const T& Of(const v1::Model& model, int block) const {
    if (block == 0) return embedding;
    if (block <= model.num_layers()) return layer;
    return block == model.num_layers() + 1 ? head : module;
  }
};

}  // namespace baton::planner

#endif  // BATON_PLANNER_SHAPES_H_
