#ifndef BATON_PLANNER_SHAPES_H_
#define BATON_PLANNER_SHAPES_H_

#include <algorithm>

#include "baton/v1/job.pb.h"
#include "planner/by_block.h"

namespace baton::planner {

inline constexpr double kFloat = 4;

// The bytes of an activation.
inline double ElementBytes(const v1::JobSpec& job) {
  return job.precision().dtype() == v1::DTYPE_FP32 ? 4 : 2;
}

// How many ranks hold the experts that a token chooses, on average, if all choices are as likely.
inline double RanksOfAToken(int experts, int top_k, int ranks) {
  const int elsewhere = experts - experts / ranks;
  double missed = 1;
  for (int i = 0; i < top_k; ++i) missed *= std::max(0.0, (elsewhere - i) / (experts - i + 0.0));
  return ranks * (1 - missed);
}

// The dimensions of one microbatch in one block on one rank, for a resolved job whose dtype is
// decided. They are doubles because their products overflow 64 bits sooner than one expects.
struct Shapes {
  Shapes(const v1::JobSpec& job, const BlockKind& kind)
      : tensor(job.parallelism().tensor()),
        element(ElementBytes(job)),
        sequence(kind.decoder ? job.data().decoder_length() : job.data().sequence_length()),
        tokens(sequence * job.training().micro_batch_size()),
        own_tokens(tokens / tensor),
        rows(kind.experts > 0 ? own_tokens * job.model().moe().top_k() : 0),
        copies(kind.experts > 0
                   ? own_tokens * RanksOfAToken(kind.experts, job.model().moe().top_k(),
                                                job.parallelism().expert())
                   : 0),
        encoder_sequence(kind.decoder ? job.data().sequence_length() : 0),
        encoder_tokens(encoder_sequence * job.training().micro_batch_size()),
        hidden(job.model().hidden_size()),
        heads(job.model().num_attention_heads() / tensor),
        queries(heads * job.model().head_dim()),
        qkv(queries + 2 * (job.model().num_kv_heads() / tensor) * job.model().head_dim()),
        experts(kind.experts),
        expert_hidden(job.model().moe().expert_hidden_size()),
        shared_hidden(
            kind.experts > 0 ? job.model().moe().num_shared_experts() * expert_hidden / tensor : 0),
        dense_hidden(kind.experts == 0 || job.model().moe().residual()
                         ? job.model().ffn_hidden_size() / tensor
                         : 0),
        vocabulary(job.model().vocab_size() / tensor) {}

  // The hidden state of the rank's own tokens.
  double state_bytes() const { return own_tokens * hidden * element; }
  // The same of the finished encoder, in T5's decoder.
  double encoder_bytes() const { return encoder_tokens / tensor * hidden * element; }

  double tensor;
  double element;
  double sequence;
  // Attention and the head see all of a microbatch's tokens, and the rest only the rank's own.
  double tokens;
  double own_tokens;
  // One for each choice of an expert.
  double rows;
  // One for each token and each rank that has any of its experts.
  double copies;
  // What a block of T5's decoder attends across to. Elsewhere 0.
  double encoder_sequence;
  double encoder_tokens;

  // Widths. Those that tensor ranks share are this rank's part.
  double hidden;
  double heads;
  double queries;
  double qkv;
  double experts;
  double expert_hidden;
  // Of the MLPs that every token passes through; 0 where a layer has none.
  double shared_hidden;
  double dense_hidden;
  double vocabulary;
};

// The encoder's state, if `block` hands it on beside its own for a later layer of T5's decoder.
inline double EncoderBytesAfter(const v1::JobSpec& job, int block) {
  if (block + 1 >= Blocks(job.model()).head()) return 0;
  return Shapes(job, KindOf(job.model(), block)).encoder_bytes();
}

// All that passes from `block` to the next.
inline double BytesAfter(const v1::JobSpec& job, int block) {
  return Shapes(job, KindOf(job.model(), block)).state_bytes() + EncoderBytesAfter(job, block);
}

}  // namespace baton::planner

#endif  // BATON_PLANNER_SHAPES_H_
