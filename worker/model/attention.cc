#include "worker/model/attention.h"

#include <ATen/ops/cat.h>

#include <cmath>
#include <utility>

namespace baton::model {
namespace {

using nn::Operations;
using nn::Site;
using nn::Tensor;

// [samples, 1, 1, length]
Tensor PaddingMask(const Tensor& tokens, at::ScalarType dtype) {
  return tokens.eq(kPadding).mul(nn::Hidden(dtype)).view({tokens.size(0), 1, 1, -1});
}

// Joins the tensor ranks' rows, and returns [samples, length, the weight's outputs...].
Tensor Project(Operations& operations, const Tensor& x, nn::Parameter& weight,
               const nn::TokenRows& rows) {
  std::vector<int64_t> shape = {rows.samples, -1};
  shape.insert(shape.end(), weight.box.shape.begin(), weight.box.shape.end() - 1);
  return operations.Linear(Operations::AllGather(x, rows.tensor_group), weight).view(shape);
}

class RotaryAttention final : public Attention {
 public:
  RotaryAttention(const v1::Model& model, int layer, nn::ParameterStore& parameters,
                  kernels::Rotary rotary)
      : Attention(model, layer, parameters, /*cross=*/false),
        rotary_(std::move(rotary)),
        qkv_(parameters.Get(Role::kQueryKeyValue, layer)),
        query_norm_(parameters.Find(Role::kQueryNorm, layer)),
        key_norm_(parameters.Find(Role::kKeyNorm, layer)) {}

 private:
  Question Ask(Operations& operations, const Tensor& x, const Context& context) const override {
    return Causal(operations.Rope(Project(operations, x, qkv_, context.rows),
                                  RotaryAt(rotary_, context.microbatch.past(), context.rows.length),
                                  query_norm_, key_norm_),
                  1 / std::sqrt(model().head_dim()), context.microbatch);
  }

  const kernels::Rotary rotary_;
  nn::Parameter& qkv_;
  nn::Parameter* query_norm_;
  nn::Parameter* key_norm_;
};

class LatentAttention final : public Attention {
 public:
  LatentAttention(const v1::Model& model, int layer, nn::ParameterStore& parameters,
                  kernels::Rotary rotary)
      : Attention(model, layer, parameters, /*cross=*/false),
        rotary_(std::move(rotary)),
        query_down_(parameters.Find(Role::kLatentQueryDown, layer)),
        query_norm_(parameters.Find(Role::kLatentQueryNorm, layer)),
        query_(parameters.Get(Role::kLatentQuery, layer)),
        kv_down_(parameters.Get(Role::kLatentKeyValueDown, layer)),
        kv_norm_(parameters.Get(Role::kLatentKeyValueNorm, layer)),
        kv_(parameters.Get(Role::kLatentKeyValue, layer)) {}

 private:
  // The narrow projections' norms have this whatever the model's, as in transformers.
  static constexpr double kEpsilon = 1e-6;

  Question Ask(Operations& operations, const Tensor& x, const Context& context) const override {
    const v1::LatentAttention& sizes = model().latent_attention();
    const nn::TokenRows& rows = context.rows;
    const int64_t plain = model().head_dim() - sizes.rope_dim();
    const kernels::Rotary rotary = RotaryAt(rotary_, context.microbatch.past(), rows.length);

    const Tensor query_input =
        query_down_ == nullptr
            ? x
            : operations.RmsNorm(operations.Linear(x, *query_down_), *query_norm_, kEpsilon)
                  .normalized;
    const nn::Tensors query = Project(operations, query_input, query_, rows)
                                  .split_with_sizes({plain, sizes.rope_dim()}, 3);
    const nn::Tensors down =
        operations.Linear(x, kv_down_).split_with_sizes({sizes.kv_rank(), sizes.rope_dim()}, 1);
    const nn::Tensors kv =
        Project(operations, operations.RmsNorm(down[0], kv_norm_, kEpsilon).normalized, kv_, rows)
            .split_with_sizes({plain, sizes.value_dim()}, 3);
    const Tensor shared_key = Rotate(Operations::AllGather(down[1], rows.tensor_group)
                                         .reshape({rows.samples, rows.length, 1, -1}),
                                     rotary);
    return Causal({at::cat({query[0], Rotate(query[1], rotary)}, 3),
                   at::cat({kv[0], shared_key.expand_as(query[1])}, 3), kv[1]},
                  LatentScaleFactor(model().rope_scaling()) / std::sqrt(model().head_dim()),
                  context.microbatch);
  }

  // Interleaved pairs come out as two halves, in queries and keys alike, which changes no score.
  Tensor Rotate(const Tensor& x, const kernels::Rotary& rotary) const {
    const nn::Tensors pairs = model().latent_attention().interleaved()
                                  ? x.unflatten(3, {-1, 2}).unbind(4)
                                  : x.chunk(2, 3);
    const Tensor cosine = rotary.cosine.unsqueeze(1);
    const Tensor sine = rotary.sine.unsqueeze(1);
    return at::cat({pairs[0].mul(cosine).sub(pairs[1].mul(sine)),
                    pairs[1].mul(cosine).add(pairs[0].mul(sine))},
                   3)
        .type_as(x);
  }

  const kernels::Rotary rotary_;
  nn::Parameter* query_down_;
  nn::Parameter* query_norm_;
  nn::Parameter& query_;
  nn::Parameter& kv_down_;
  nn::Parameter& kv_norm_;
  nn::Parameter& kv_;
};

class BiasedAttention final : public Attention {
 public:
  BiasedAttention(const v1::Model& model, int layer, nn::ParameterStore& parameters,
                  const PositionBias& bias)
      : Attention(model, layer, parameters, /*cross=*/false),
        bias_(bias),
        qkv_(parameters.Get(Role::kQueryKeyValue, layer)) {}

 private:
  Question Ask(Operations& operations, const Tensor& x, const Context& context) const override {
    const Microbatch& microbatch = context.microbatch;
    const nn::Tensors parts = Project(operations, x, qkv_, context.rows).unbind(3);
    const kernels::Heads heads{parts[0], parts[1], parts[2]};
    const Tensor bias = bias_(operations, microbatch.past(), context.rows.length);
    if (Blocks(model()).InEncoder(layer())) {
      return {heads,
              {.bias = bias.add(PaddingMask(microbatch.samples.encoder_tokens, x.scalar_type()))}};
    }
    // The decoder's padding comes last, so no token sees it.
    Question question = Causal(heads, /*scale=*/1, microbatch);
    question.options.bias = bias;
    return question;
  }

  const PositionBias& bias_;
  nn::Parameter& qkv_;
};

class CrossAttention final : public Attention {
 public:
  CrossAttention(const v1::Model& model, int layer, nn::ParameterStore& parameters)
      : Attention(model, layer, parameters, /*cross=*/true),
        query_(parameters.Get(Role::kCrossQuery, layer)),
        kv_(parameters.Get(Role::kCrossKeyValue, layer)) {}

 private:
  Question Ask(Operations& operations, const Tensor& x, const Context& context) const override {
    Cache* cache = context.microbatch.cache;
    kernels::Heads unkept;
    kernels::Heads& source = cache == nullptr ? unkept : cache->cross[layer()];
    if (!source.key.defined()) {
      const nn::Tensors parts = Project(operations, context.memory, kv_, context.rows).unbind(3);
      source = {{}, parts[0], parts[1]};
    }
    return {{Project(operations, x, query_, context.rows), source.key, source.value},
            {.bias = PaddingMask(context.microbatch.samples.encoder_tokens, x.scalar_type())}};
  }

  nn::Parameter& query_;
  nn::Parameter& kv_;
};

}  // namespace

Attention::Attention(const v1::Model& model, int layer, nn::ParameterStore& parameters, bool cross)
    : model_(model),
      layer_(layer),
      cross_(cross),
      norm_(parameters.Get(cross ? Role::kCrossNorm : Role::kAttentionNorm, layer)),
      output_(parameters.Get(cross ? Role::kCrossOutput : Role::kAttentionOutput, layer)) {}

Tensor Attention::operator()(Operations& operations, const Tensor& x,
                             const Context& context) const {
  const nn::TokenRows& rows = context.rows;
  const auto [normalized, residual] = operations.RmsNorm(x, norm_, model_.norm_epsilon());
  auto [heads, options] = Ask(operations, normalized, context);
  options.dropout = rows.InTraining(model_.attention_dropout());
  if (options.dropout > 0) {
    const int64_t own_heads = heads.query.size(2);
    options.dropout_keys = rows.Keys(cross_ ? Site::kCrossWeights : Site::kAttentionWeights,
                                     model_.num_attention_heads())
                               .view({rows.samples, rows.length, -1})
                               .narrow(2, rows.tensor_group.index() * own_heads, own_heads)
                               .transpose(1, 2);
  }
  const Tensor output = Operations::ReduceScatter(
      operations.Linear(nn::Attend(operations, heads, std::move(options)), output_),
      rows.tensor_group);
  return residual.add(operations.Dropout(output, model_.dropout(), rows,
                                         cross_ ? Site::kCrossOutput : Site::kAttentionOutput));
}

Attention::Question Attention::Causal(kernels::Heads heads, double scale,
                                      const Microbatch& microbatch) const {
  if (microbatch.cache != nullptr) {
    kernels::Heads& earlier = microbatch.cache->own[layer_];
    if (earlier.key.defined()) {
      heads.key = at::cat({earlier.key, heads.key}, 1);
      heads.value = at::cat({earlier.value, heads.value}, 1);
    }
    earlier = {{}, heads.key, heads.value};
  }
  const std::optional<nn::Documents>& documents = microbatch.documents;
  return {std::move(heads),
          {.scale = scale, .causal = true, .documents = documents ? &*documents : nullptr}};
}

std::unique_ptr<Attention> NewRotaryAttention(const v1::Model& model, int layer,
                                              nn::ParameterStore& parameters,
                                              const kernels::Rotary& rotary) {
  return std::make_unique<RotaryAttention>(model, layer, parameters, rotary);
}

std::unique_ptr<Attention> NewLatentAttention(const v1::Model& model, int layer,
                                              nn::ParameterStore& parameters,
                                              const kernels::Rotary& rotary) {
  return std::make_unique<LatentAttention>(model, layer, parameters, rotary);
}

std::unique_ptr<Attention> NewBiasedAttention(const v1::Model& model, int layer,
                                              nn::ParameterStore& parameters,
                                              const PositionBias& bias) {
  return std::make_unique<BiasedAttention>(model, layer, parameters, bias);
}

std::unique_ptr<Attention> NewCrossAttention(const v1::Model& model, int layer,
                                             nn::ParameterStore& parameters) {
  return std::make_unique<CrossAttention>(model, layer, parameters);
}

}  // namespace baton::model
