// Holds the reference to the definitions, and its hand-written gradients to autograd's.

#include "kernels/reference.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <limits>

#include "kernels/arithmetic.h"
#include "kernels/reference_attention.h"
#include "kernels/testing.h"

namespace baton::kernels {
namespace {

const ReferenceKernels kReference;

Tensor Leaf(at::IntArrayRef shape) { return at::randn(shape).requires_grad_(); }
Tensor Longs(at::IntArrayRef values) { return at::tensor(values); }

TEST(ArithmeticTest, ExpIsWithinTwoUlp) {
  for (int i = -79900; i < 88000; i += 7) {
    const float x = i / 1000.0F;
    ASSERT_NEAR(Exp(x) / std::exp(static_cast<double>(x)), 1, 2.4e-7) << x;
  }
  EXPECT_EQ(Exp(-std::numeric_limits<float>::infinity()), 0);
  EXPECT_TRUE(std::isnan(Exp(std::numeric_limits<float>::quiet_NaN())));
}

TEST(ArithmeticTest, Fp16ConvertsAsLibTorchDoes) {
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const float expected = c10::Half(bits, c10::Half::from_bits());
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(WidenFp16(bits)) : WidenFp16(bits) == expected);
  }
  for (uint32_t high = 0; high < 1 << 19; ++high) {
    for (const uint32_t low : {0x0000, 0x0FFF, 0x1000, 0x1001}) {
      const auto x = std::bit_cast<float>(high << 13 | low);
      ASSERT_EQ(RoundToFp16(x), c10::Half(x).x) << x;
    }
  }
}

TEST(ArithmeticTest, Bf16RoundsAsLibTorchDoes) {
  for (uint32_t high = 0; high <= 0xFFFF; ++high) {
    for (const uint32_t low : {0x0000, 0x7FFF, 0x8000, 0x8001}) {
      const auto x = std::bit_cast<float>(high << 16 | low);
      ASSERT_EQ(RoundToBf16(x), c10::BFloat16(x).x) << x;
    }
  }
}

TEST(ReferenceTest, RmsNormEqualsLibTorchs) {
  const Tensor x = Leaf({5, 12});
  const Tensor gain = Leaf({12});
  const Tensor upstream = at::randn({5, 12});
  const Tensor expected = at::rms_norm(x, {12}, gain, 1e-3);
  expected.backward(upstream);

  const Normalized norm = kReference.RmsNorm(x.detach(), gain.detach(), 1e-3);
  const Tensor gain_gradient = at::zeros({12});
  EXPECT_TRUE(Matches(norm.output, expected));
  EXPECT_TRUE(Matches(kReference.RmsNormBackward(upstream, upstream, x.detach(), norm.inverse_rms,
                                                 gain.detach(), gain_gradient),
                      x.grad() + upstream));
  EXPECT_TRUE(Matches(gain_gradient, gain.grad()));
}

TEST(ReferenceTest, AttentionEqualsLibTorchsOnEachDocument) {
  const Heads leaves{Leaf({1, 9, 4, 6}), Leaf({1, 9, 2, 6}), Leaf({1, 9, 2, 3})};
  const Tensor upstream = at::randn({1, 9, 4, 3});
  const Heads heads{leaves.query.detach(), leaves.key.detach(), leaves.value.detach()};
  const CausalAttention::Options options{0.7, at::tensor({0, 4, 9})};
  const auto [output, log_sum_exp] = ReferenceAttention().Attend(heads, options);
  for (const auto& [begin, end] : {std::pair{0, 4}, {4, 9}}) {
    const auto part = [&](const Tensor& x) { return x.slice(1, begin, end).transpose(1, 2); };
    const Tensor expected = at::scaled_dot_product_attention(
        part(leaves.query), part(leaves.key), part(leaves.value), {}, /*dropout_p=*/0,
        /*is_causal=*/true, options.scale, /*enable_gqa=*/true);
    expected.backward(part(upstream));
    EXPECT_TRUE(Matches(part(output), expected));
  }
  const Heads gradients =
      ReferenceAttention().AttendBackward(upstream, heads, log_sum_exp, options);
  EXPECT_TRUE(Matches(gradients.query, leaves.query.grad()));
  EXPECT_TRUE(Matches(gradients.key, leaves.key.grad()));
  EXPECT_TRUE(Matches(gradients.value, leaves.value.grad()));
}

TEST(ReferenceTest, SumRowsSkipsMissingRows) {
  const Tensor sums = kReference.SumRows(at::tensor({1.F, 10.F}).view({2, 1}),
                                         Longs({1, 0, 1, kNoRow, kNoRow, kNoRow}).view({3, 2}), {});
  EXPECT_TRUE(Matches(sums.flatten(), at::tensor({11.F, 10.F, 0.F})));
}

TEST(ReferenceTest, RopeGradientEqualsAutograds) {
  const Tensor qkv = Leaf({2, 3, 2, 4, 6});
  const Tensor angles = at::randn({3, 3});
  const Rotary rotary{angles.cos(), angles.sin(), Leaf({6}), Leaf({6}), 1e-6};
  const Heads upstream{at::randn({2, 3, 4, 6}), at::randn({2, 3, 2, 6}), at::randn({2, 3, 2, 6})};
  const Heads heads = kReference.Rope(qkv, rotary);
  ((heads.query * upstream.query).sum() + (heads.key * upstream.key).sum() +
   (heads.value * upstream.value).sum())
      .backward();

  const Tensor query_gain = at::zeros({6});
  const Tensor key_gain = at::zeros({6});
  EXPECT_TRUE(
      Matches(kReference.RopeBackward(upstream, qkv, rotary, query_gain, key_gain), qkv.grad()));
  EXPECT_TRUE(Matches(query_gain, rotary.query_gain.grad()));
  EXPECT_TRUE(Matches(key_gain, rotary.key_gain.grad()));
}

TEST(ReferenceTest, RoutesAHandWorkedCase) {
  const Tensor logits = at::tensor({0.5F, 0.3F, 0.2F, 0.1F, 0.3F, 0.6F}).view({2, 3}).log() + 2;
  const Routing routing = kReference.Route(logits, {.top_k = 2}, {});
  EXPECT_TRUE(routing.counts.equal(Longs({1, 2, 1})));
  EXPECT_TRUE(routing.token_of_slot.equal(Longs({0, 0, 1, 1})));
  EXPECT_TRUE(routing.slot_of_choice.flatten().equal(Longs({0, 1, 3, 2})));
  EXPECT_TRUE(Matches(routing.weight_of_slot, at::tensor({5 / 8.F, 3 / 8.F, 1 / 3.F, 2 / 3.F})));
  EXPECT_TRUE(Matches(routing.probability_totals, at::tensor({0.6F, 0.6F, 0.8F})));
  EXPECT_TRUE(Matches(routing.log_sum_exp, at::tensor({2.F, 2.F})));

  const Routing forced = kReference.Route(logits, {.top_k = 2}, Longs({1, 2, 1, 2}).view({2, 2}));
  EXPECT_TRUE(Matches(forced.weight_of_slot, at::tensor({3 / 5.F, 1 / 3.F, 2 / 5.F, 2 / 3.F})));
}

TEST(ReferenceTest, RouterGradientEqualsAutograds) {
  for (const bool renormalize : {false, true}) {
    const RouterOptions options{3, renormalize};
    const Tensor logits = Leaf({9, 5});
    const RoutingGradients upstream{at::randn({27}), at::randn({5}), at::randn({9})};
    const Routing routing = kReference.Route(logits, options, {});
    (routing.weight_of_slot.dot(upstream.weight_of_slot) +
     routing.probability_totals.dot(upstream.probability_totals) +
     routing.log_sum_exp.dot(upstream.log_sum_exp))
        .backward();
    EXPECT_TRUE(Matches(kReference.RouteBackward(upstream, routing, options), logits.grad()));
  }
}

TEST(ReferenceTest, SwiGluGradientEqualsAutograds) {
  const Tensor gate_up = Leaf({4, 10});
  const Tensor weights = Leaf({4});
  const Tensor upstream = at::randn({4, 5});
  kReference.SwiGlu(gate_up, weights).backward(upstream);
  const SwiGluGradients actual =
      kReference.SwiGluBackward(upstream, gate_up.detach(), weights.detach());
  EXPECT_TRUE(Matches(actual.gate_up, gate_up.grad()));
  EXPECT_TRUE(Matches(actual.weights, weights.grad()));
}

TEST(ReferenceTest, CrossEntropyEqualsLibTorchs) {
  const Tensor logits = Leaf({4, 7});
  const Tensor targets = Longs({6, 2, 0, 3});
  const Tensor loss_gradient = at::randn({4});
  const Tensor expected = at::cross_entropy_loss(logits, targets, {}, at::Reduction::None);
  expected.backward(loss_gradient);

  const Tensor buffer = logits.detach().clone();
  const CrossEntropyTerms terms = kReference.CrossEntropy(buffer, targets);
  kReference.CrossEntropyBackward(loss_gradient, buffer, terms.log_sum_exp, targets);
  EXPECT_TRUE(Matches(terms.log_sum_exp - terms.target_logit, expected));
  EXPECT_TRUE(Matches(buffer, logits.grad()));
}

TEST(ReferenceTest, AdamWsFirstUpdateMovesByTheLearningRate) {
  const AdamWState state{at::tensor({1.F, 1.F}), at::zeros({2}), at::zeros({2})};
  kReference.AdamW(at::tensor({4.F, -8.F}), state, state.master,
                   {0.1, 0.9, 0.99, 1e-8, /*weight_decay=*/0.5, 1, /*gradient_scale=*/0.5});
  EXPECT_TRUE(Matches(state.master, at::tensor({0.85F, 1.05F})));
  EXPECT_TRUE(Matches(state.exp_avg, at::tensor({0.2F, -0.4F})));
  EXPECT_TRUE(Matches(state.exp_avg_sq, at::tensor({0.04F, 0.16F})));
}

}  // namespace
}  // namespace baton::kernels
