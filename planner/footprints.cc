#include "planner/footprints.h"

#include <algorithm>

#include "parameters/declaration.h"
#include "planner/shapes.h"
#include "spec/routing.h"

namespace baton::planner {
namespace {

// Two parts that run one after the other.
Footprint operator+(const Footprint& a, const Footprint& b) {
  return {a.kept + b.kept, a.operands + b.operands, std::max(a.forward_extra, b.forward_extra),
          std::max(a.backward_extra, b.backward_extra)};
}

// A product with a weight keeps its input. Its output is counted by what keeps that.
Footprint Product(double input, double output) {
  return {input, input + output, output, input + output};
}

double Whole(const Shapes& s) { return s.state_bytes() * s.tensor; }

// From the queries, keys and values to the output product. Follows worker/nn/attend.cc.
Footprint Attend(const v1::JobSpec& job, const Shapes& s, bool across) {
  const v1::Model& model = job.model();
  const bool cpu = job.device() == v1::DEVICE_CPU;
  const double keys = across ? s.encoder_sequence : s.sequence;
  const double value_dim = ValueDim(model);
  const double values = s.heads * value_dim;
  const double scores = s.tokens * s.heads * keys;
  const auto heads = [&](double value_width) {
    return s.tokens * (s.queries + keys / s.sequence * (s.queries + value_width));
  };
  const Footprint output = Product(s.tokens * values * s.element, Whole(s));

  const bool learns_bias = IsT5(model) && !across;
  const bool drops = model.attention_dropout() > 0;
  if (drops || (cpu && learns_bias)) {
    // No fused kernel applies, so every score is there at once.
    const double element = cpu ? kFloat : s.element;
    const double weights = scores * (kFloat + (drops ? 1 + element : 0));
    return output + Footprint{heads(values) * element + weights, 0, 2 * scores * kFloat,
                              (drops ? 1 : 2) * scores * kFloat};
  }
  // A GPU pads smaller values, and keeps the padded result too.
  const double padded = cpu ? values : std::max(values, s.queries);
  const double inputs = heads(padded) * s.element;
  const double result = values < padded ? s.tokens * padded * s.element : 0;
  const double bias = learns_bias ? scores * s.element : 0;
  return output +
         Footprint{inputs + result + bias + s.tokens * s.heads * kFloat, 0, 0, 2 * inputs + bias};
}

Footprint LatentProjections(const v1::Model& model, const Shapes& s) {
  const v1::LatentAttention& latent = model.latent_attention();
  // A narrow projection, its norm and the wide one after it.
  const auto through = [&](double rank, double narrow, double wide) {
    const double own = s.own_tokens * rank * s.element;
    return Product(own * s.tensor, s.tokens * wide * s.element) +
           Footprint{own, s.own_tokens * narrow * s.element};
  };
  const double keys_and_values =
      s.queries + s.heads * (latent.value_dim() - static_cast<double>(latent.rope_dim()));
  const double gathered = s.tensor > 1 ? Whole(s) : 0;
  return Footprint{s.state_bytes(), s.state_bytes()} +
         through(latent.kv_rank(), latent.kv_rank() + latent.rope_dim(), keys_and_values) +
         (latent.query_rank() > 0 ? through(latent.query_rank(), latent.query_rank(), s.queries)
                                  : Product(gathered, s.tokens * s.queries * s.element));
}

// Follows Router::RouteInSteps, whose tensors have a float or an index for each token and expert.
Footprint RouterInSteps(const v1::Model& model, const Shapes& s) {
  const v1::Moe& moe = model.moe();
  const bool noisy = moe.gate() == v1::GATE_NOISY;
  const bool sigmoid = moe.score() == v1::SCORE_SIGMOID;
  const bool by_token = IsT5(model) || moe.balance_scope() == v1::BALANCE_SCOPE_SEQUENCE;
  if (spec::SuitsFusedRouter(moe) && !IsT5(model) && moe.capacity_factor() == 0) return {};
  const double scores = s.own_tokens * s.experts * kFloat;
  const double copies = (noisy ? 8 : 0) + (sigmoid ? 1 : 0) + (by_token ? 1 : 0);
  return {copies * scores, 0, 5 * scores, 3 * scores};
}

}  // namespace

bool HasSummedAttention(const v1::Model& model) {
  return IsT5(model) || model.has_latent_attention() || model.attention_dropout() > 0;
}

Footprint SelfAttention(const v1::JobSpec& job, const Shapes& s) {
  const v1::Model& model = job.model();
  const double qkv = s.tokens * s.qkv * s.element;
  const Footprint projections =
      model.has_latent_attention() ? LatentProjections(model, s) : Product(Whole(s), qkv);
  return projections + Footprint{model.qk_norm() ? qkv : 0} + Attend(job, s, /*across=*/false);
}

Footprint CrossAttention(const v1::JobSpec& job, const Shapes& s) {
  // Without a gather, every layer keeps the same encoder state.
  const double gathered = s.tensor > 1 ? s.encoder_bytes() * s.tensor : 0;
  Footprint total = Product(Whole(s), s.tokens * s.queries * s.element) +
                    Product(gathered, 2 * s.encoder_tokens * s.queries * s.element) +
                    Attend(job, s, /*across=*/true);
  // This layer's gradient of that state joins the one from the later layers.
  total.backward_extra += s.encoder_bytes();
  return total;
}

Footprint DenseMlp(const v1::Model& model, const Shapes& s, double width) {
  const double hidden = s.tokens * width * s.element;
  const double matrices = IsGated(model.activation()) ? 2 : 1;
  Footprint total = Product(Whole(s), matrices * hidden) + Product(hidden, Whole(s)) +
                    Footprint{(HiddenCopies(model, s, /*expert=*/false) - 1) * hidden};
  if (RemakesActivation(model)) {
    total.kept -= hidden;
    total.forward_extra += hidden;
    total.backward_extra += hidden;
  }
  return total;
}

Footprint BesideExperts(const v1::Model& model, const Shapes& s) {
  Footprint total = RouterInSteps(model, s);
  if (model.moe().jitter() > 0) {
    // The noise, and the noisy input, both in fp32.
    const double input = s.own_tokens * s.hidden * kFloat;
    total = total + Footprint{2 * input, input};
  }
  for (const double width : {s.shared_hidden, s.dense_hidden}) {
    if (width == 0) continue;
    Footprint mlp = DenseMlp(model, s, width) + Dropout(model, s);
    // Without a gather, its input is the router's.
    if (s.tensor == 1) {
      mlp.kept -= s.state_bytes();
      mlp.operands -= s.state_bytes();
    }
    total = total + mlp;
  }
  // PR-MoE's mixer keeps what it scales.
  if (s.dense_hidden > 0) total.kept += s.state_bytes();
  return total;
}

Footprint Dropout(const v1::Model& model, const Shapes& s) {
  if (model.dropout() == 0) return {};
  const double elements = s.own_tokens * s.hidden;
  return {elements, 0, elements * kFloat, s.state_bytes()};
}

bool RemakesActivation(const v1::Model& model) {
  return model.activation() == v1::ACTIVATION_SWIGLU && model.activation_dropout() == 0;
}

double HiddenCopies(const v1::Model& model, const Shapes& s, bool expert) {
  const bool drops = model.activation_dropout() > 0;
  const double mask = drops ? 1 / s.element : 0;
  const double weighted = expert ? 1 : 0;
  switch (model.activation()) {
    case v1::ACTIVATION_RELU:
      return mask + (expert || drops ? 2 : 1);
    case v1::ACTIVATION_GELU:
      return mask + 2 + weighted;
    case v1::ACTIVATION_GEGLU:
      return mask + 4 + weighted;
    default:
      return mask + 3;
  }
}

}  // namespace baton::planner
