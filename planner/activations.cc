#include "planner/activations.h"

#include <utility>

#include "planner/footprints.h"
#include "planner/moe_pass.h"
#include "planner/pass.h"
#include "spec/logits.h"

namespace baton::planner {
namespace {

// Writes the ledger of a pass through any kind of block.
class BlockPass : public Pass {
 public:
  using Pass::Pass;

  void Start() {
    Embed();
    Forward(dropout_);
  }

  void StartBackward() {
    Backward(dropout_);
    EmbedBackward();
  }

  void EncoderEnd() {
    Norm();
    Forward(dropout_);
  }

  void EncoderEndBackward() {
    Backward(dropout_);
    NormBackward();
  }

  void Layer(bool module) {
    const double before = InUse();
    Take(moe_.choices());
    LayerKeepingAll(module);
    // Only the input and the router's choices stay, beside the output.
    if (recompute == v1::RECOMPUTE_LAYERS) Drop(InUse() - before - moe_.choices() - own);
  }

  void LayerBackward(bool module) {
    if (recompute == v1::RECOMPUTE_LAYERS) {
      LayerKeepingAll(module);
      Drop(own);
    }
    Backward(dropout_);
    if (s.experts > 0) {
      moe_.Backward();
    } else {
      BranchBackward(DenseMlp(model, s, s.dense_hidden));
    }
    if (s.encoder_tokens > 0) {
      Backward(dropout_);
      BranchBackward(CrossAttention(job, s));
    }
    Backward(dropout_);
    if (HasSummedAttention(model)) {
      BranchBackward(SelfAttention(job, s));
    } else {
      AttentionBackward();
    }
    if (module) ProjectionBackward();
    Drop(moe_.choices());
  }

  // If it `feeds` a module, its normalized input is its output.
  void Head(bool feeds) {
    Norm();
    if (IsT5(model)) Forward(dropout_);
    Gather();
    if (sharded_) Drop(own);
    if (feeds) Take(own);
  }

  void HeadBackward(bool feeds) {
    // The logits are made in parts, and become their own gradient.
    Product(logits_at_once_);
    Product(whole);
    if (defer) Take(logits_ - logits_at_once_);
    DropOperands(logits_at_once_);
    if (logits_at_once_ < logits_) Borrow(whole);  // The parts' gradients are joined.
    DropOperands(whole);
    if (sharded_) Replace(whole, own);
    if (feeds) Drop(own);
    if (IsT5(model)) Backward(dropout_);
    NormBackward();
  }

 private:
  // A norm, `part`, and the sum with the residual.
  void Branch(const Footprint& part) {
    Take(own);
    Forward(part);
  }

  void BranchBackward(const Footprint& part) {
    Backward(part);
    Take(own);
    NormBackward();
    Drop(own);  // The residual's gradient.
  }

  void Embed() {
    Take(whole);
    if (!sharded_) return;
    Borrow(whole);  // Masked where the token is another rank's.
    Replace(whole, own);
  }

  void EmbedBackward() {
    Gather();
    Drop(own + gathered);
  }

  void LayerKeepingAll(bool module) {
    if (module) Projection();
    if (HasSummedAttention(model)) {
      Branch(SelfAttention(job, s));
    } else {
      Attention();
    }
    Forward(dropout_);
    if (s.encoder_tokens > 0) {
      Branch(CrossAttention(job, s));
      Forward(dropout_);
    }
    if (s.experts > 0) {
      moe_.Forward();
    } else {
      Branch(DenseMlp(model, s, s.dense_hidden));
    }
    Forward(dropout_);
  }

  void Projection() {
    Embed();
    Norm();
    Norm();
    Replace(2 * own, 2 * own);  // Joined.
    Product(own);
  }

  void ProjectionBackward() {
    Product(2 * own);
    DropOperands(3 * own);
    NormBackward();
    NormBackward();
    EmbedBackward();
  }

  void Attention() {
    Norm();
    Gather();
    Product(qkv_);
    Take(heads_);
    Take(queries_ + log_sums_);
    Product(whole);
    const double scattered = sharded_ ? own : 0;
    Take(scattered + own);  // Added to the residual.
    // Where the normalized tokens were gathered, the product keeps that copy and not the first.
    Drop(whole + 2 * scattered);
    if (!qk_norm_) Drop(qkv_);
  }

  void AttentionBackward() {
    Gather();
    Product(queries_);
    DropOperands(gathered);
    Replace(heads_ + queries_ + log_sums_, heads_);
    DropOperands(queries_);
    Take(qkv_);
    Drop(heads_ + (qk_norm_ ? qkv_ : 0));
    Product(whole);
    DropOperands(qkv_ + whole);
    if (sharded_) Replace(whole, own);
    NormBackward();
    // The residual's gradient, which without a gather is also the output product's operand.
    if (sharded_ || !defer) Drop(own);
  }

  MoePass moe_{*this};
  const Footprint dropout_ = Dropout(model, s);
  const bool qk_norm_ = model.qk_norm();
  const bool sharded_ = s.tensor > 1;

  // The rest are bytes.
  const double qkv_ = s.tokens * s.qkv * s.element;
  const double queries_ = s.tokens * s.queries * s.element;
  // Rotated queries, keys and values. In fp32, a GPU repeats the last two for each query head.
  const double heads_ = !on_cpu && s.element == kFloat ? 3 * queries_ : qkv_;
  const double log_sums_ = s.tokens * s.heads * kFloat;
  const double logits_ = s.tokens * s.vocabulary * s.element;
  const double logits_at_once_ =
      spec::LogitRowsAtOnce(static_cast<int64_t>(s.tokens), model.hidden_size()) * s.vocabulary *
      s.element;
};

void WriteForward(BlockKind::Type type, bool has_modules, BlockPass& pass) {
  using enum BlockKind::Type;
  if (type == kEmbedding || type == kDecoderStart) pass.Start();
  if (type == kEncoderEnd) pass.EncoderEnd();
  if (type == kLayer || type == kModule) pass.Layer(type == kModule);
  if (type == kHead || type == kModule) pass.Head(/*feeds=*/has_modules);
}

void WriteBackward(BlockKind::Type type, bool has_modules, BlockPass& pass) {
  using enum BlockKind::Type;
  if (type == kHead || type == kModule) pass.HeadBackward(/*feeds=*/has_modules);
  if (type == kLayer || type == kModule) pass.LayerBackward(type == kModule);
  if (type == kEncoderEnd) pass.EncoderEndBackward();
  if (type == kEmbedding || type == kDecoderStart) pass.StartBackward();
}

}  // namespace

ByBlock<BlockLedgers> CountActivations(const v1::JobSpec& job, const Allowances& allowances) {
  return {job.model(), [&](const BlockKind& kind, int /*block*/) {
            const auto run = [&](const auto& write, bool defer) {
              BlockPass pass(job, kind, allowances, defer);
              write(kind.type, job.model().mtp().depth() > 0, pass);
              return std::move(pass).Finish();
            };
            return BlockLedgers{run(WriteForward, false), run(WriteBackward, false),
                                run(WriteBackward, true)};
          }};
}

}  // namespace baton::planner
