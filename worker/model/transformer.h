#ifndef BATON_WORKER_MODEL_TRANSFORMER_H_
#define BATON_WORKER_MODEL_TRANSFORMER_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "baton/v1/job.pb.h"
#include "parameters/declaration.h"
#include "worker/comm/communicator.h"
#include "worker/model/attention.h"
#include "worker/model/microbatch.h"
#include "worker/model/positions.h"
#include "worker/moe/moe_layer.h"
#include "worker/nn/chain.h"
#include "worker/nn/parameter.h"

namespace baton::model {

// A decoder, or T5's encoder and decoder. Every layer is attention and then a dense MLP or a
// mixture of experts. Between blocks, a tensor rank has its share of the microbatch's tokens, and
// in T5's decoder the encoder's output lies below them on the stack.
class Transformer {
 public:
  // Has the blocks whose parameters are in the store. The arguments must outlive the model, and the
  // model its chains.
  Transformer(const v1::JobSpec& job, nn::ParameterStore& parameters, const comm::Groups& groups,
              const at::TensorOptions& options);

  // Appends one of Blocks. The last two arguments must outlive the chain.
  void Append(int block, nn::Chain& chain, const Microbatch& microbatch,
              const StepAccount& account) const;

  // Room for what `block` takes from the one before it, or for its gradient.
  nn::Tensors NewBoundary(int block) const;

  // What the head makes of the last layer's rows, outside training.
  nn::Tensor Logits(nn::Operations& operations, const nn::Tensor& hidden) const;

 private:
  struct Layer {
    std::unique_ptr<Attention> attention;
    // In T5's decoder only.
    std::unique_ptr<Attention> cross;
    // One of these.
    std::optional<moe::MoeLayer> moe;
    std::optional<moe::DenseMlp> dense;
    nn::Parameter* dense_norm = nullptr;
  };

  void AddLayer(int layer, const kernels::Rotary& rotary, const comm::Groups& groups);
  Stack StackOf(int layer) const { return blocks_.InEncoder(layer) ? kEncoder : kDecoder; }
  // `layer` is kNoLayer for the blocks at a stack's ends.
  nn::TokenRows RowsOf(const Microbatch& microbatch, Stack stack, int layer) const;

  nn::Tensor Embed(nn::Operations& operations, const nn::Tensor& tokens) const;
  nn::Tensor Norm(nn::Operations& operations, const nn::Tensor& x, Role role,
                  int layer = kNoLayer) const;
  nn::Tensor OutputRows(const nn::Tensor& normalized) const;

  void AppendEmbedding(Stack stack, nn::Chain& chain, const Microbatch& microbatch) const;
  void AppendEncoderEnd(nn::Chain& chain, const Microbatch& microbatch) const;
  void AppendLayer(int layer, nn::Chain& chain, const Microbatch& microbatch,
                   const StepAccount& account) const;
  moe::Prelude AttentionOf(int layer, const Microbatch& microbatch,
                           const nn::TokenRows& rows) const;
  nn::Tensor ModuleInput(nn::Operations& operations, int layer, const nn::Tensor& hidden,
                         const Microbatch& microbatch) const;
  void AppendHead(int depth, nn::Chain& chain, const Microbatch& microbatch,
                  const StepAccount& account) const;

  const v1::JobSpec& job_;
  const v1::Model& model_;
  const Blocks blocks_;
  nn::ParameterStore& parameters_;
  const comm::Communicator& tensor_group_;
  const at::TensorOptions options_;
  // Null on a rank that does not use them.
  nn::Parameter* embedding_;
  nn::Parameter* output_;
  std::array<std::optional<PositionBias>, kStacks> position_bias_;
  std::map<int, Layer> layers_;
};

// What prediction `depth` is to predict at each place: `targets` moved up, and ignored at the end.
nn::Tensor TargetsAtDepth(const nn::Tensor& targets, int depth);

}  // namespace baton::model

#endif  // BATON_WORKER_MODEL_TRANSFORMER_H_
