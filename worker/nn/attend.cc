#include "worker/nn/attend.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace baton::nn {
namespace {

using kernels::Heads;

// A GPU's kernels read a head 16 bytes at a time.
constexpr int64_t kAlignment = 8;
constexpr int64_t kLargestFlashHead = 256;
// Some GPUs have no backward for heads between this size and the largest.
constexpr int64_t kLargestExactFlashHead = 192;
// A document is one step along a dimension of the kernels' grid.
constexpr int64_t kMostDocuments = 65535;
// LibTorch's CustomMaskType::CausalFromTopLeft.
constexpr int64_t kCausalMask = 1;

// Heads and results are [batch, tokens, heads, size].

Tensor RepeatHeads(const Tensor& x, int64_t copies, int64_t dimension = 2) {
  return copies == 1 ? x : x.repeat_interleave(copies, dimension);
}

// Zeros change no score, and only add columns to the result.
Tensor Padded(const Tensor& x, int64_t size) {
  return x.size(3) < size ? at::constant_pad_nd(x, {0, size - x.size(3)}) : x;
}

Tensor Aligned(const Tensor& x) {
  const auto whole = [](int64_t elements) { return elements % kAlignment == 0; };
  const bool aligned = x.stride(3) == 1 && whole(x.storage_offset()) &&
                       std::ranges::all_of(x.strides().slice(0, 3), whole);
  return aligned ? x : x.clone(at::MemoryFormat::Contiguous);
}

// Otherwise an accelerator takes the memory-efficient kernel, which has no grouped queries.
bool SuitsFlash(const Heads& heads, const AttendOptions& options) {
  return heads.query.scalar_type() != at::kFloat && !options.bias.defined() &&
         std::max(heads.query.size(3), heads.value.size(3)) <= kLargestFlashHead;
}

// Gives the heads a shape that a fused kernel takes. LibTorch's fallback for the others keeps
// queries x keys scores.
Heads Fitted(const Heads& heads, const AttendOptions& options) {
  const auto& [query, key, value] = heads;
  if (query.is_cpu()) return {query, key, Padded(value, key.size(3))};
  const bool flash = SuitsFlash(heads, options);
  int64_t size = RoundUp(std::max(key.size(3), value.size(3)), kAlignment);
  if (flash && size > kLargestExactFlashHead) size = kLargestFlashHead;
  const int64_t copies = flash ? 1 : query.size(2) / key.size(2);
  return {Aligned(Padded(query, size)), Aligned(RepeatHeads(Padded(key, size), copies)),
          Aligned(RepeatHeads(Padded(value, size), copies))};
}

Tensor OverSamples(const Heads& heads, const AttendOptions& options) {
  const auto& [query, key, value] = heads;
  return at::scaled_dot_product_attention(
             query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2),
             options.bias.defined() ? std::optional(options.bias.type_as(query)) : std::nullopt,
             /*dropout_p=*/0, options.causal, options.scale,
             /*enable_gqa=*/query.size(2) > key.size(2))
      .transpose(1, 2);
}

// These kernels take the documents as sequences of their own, laid end to end.
Tensor OverDocuments(const Heads& heads, const AttendOptions& options) {
  const Tensor& starts = options.documents->starts();
  TORCH_CHECK(starts.size(0) - 1 <= kMostDocuments, "a microbatch has ", starts.size(0) - 1,
              " documents, and a GPU can mask at most ", kMostDocuments,
              "; lower training.micro_batch_size or join short documents");
  const Tensor query = heads.query.flatten(0, 1);
  const Tensor key = heads.key.flatten(0, 1);
  const Tensor value = heads.value.flatten(0, 1);
  const int64_t longest = options.documents->longest();
  if (SuitsFlash(heads, options)) {
    // Given a bound of 1, it would take the path for decoding, whose results its backward misreads.
    const int64_t bound = std::max<int64_t>(longest, 2);
    return std::get<0>(at::_flash_attention_forward(query, key, value, starts, starts, bound, bound,
                                                    /*dropout_p=*/0, /*is_causal=*/true,
                                                    /*return_debug_mask=*/false, options.scale))
        .view_as(heads.query);
  }
  return std::get<0>(at::_efficient_attention_forward(
                         query.unsqueeze(0), key.unsqueeze(0), value.unsqueeze(0),
                         /*bias=*/std::nullopt, starts, starts, longest, longest, /*dropout_p=*/0,
                         kCausalMask, /*compute_log_sumexp=*/at::GradMode::is_enabled(),
                         options.scale))
      .view_as(heads.query);
}

Tensor Fused(const Heads& heads, const AttendOptions& options) {
  const Heads fitted = Fitted(heads, options);
  const Tensor result =
      options.documents == nullptr ? OverSamples(fitted, options) : OverDocuments(fitted, options);
  const int64_t size = heads.value.size(3);
  return result.size(3) > size ? result.narrow(3, 0, size) : result;
}

// The dropout of the fused kernels would depend on how the heads and the samples are divided.
Tensor WithDropout(const Operations& operations, const Heads& heads, const AttendOptions& options) {
  const Tensor query = heads.query.transpose(1, 2);
  const Tensor key = heads.key.transpose(1, 2);
  const Tensor value = heads.value.transpose(1, 2);
  const int64_t group = query.size(1) / key.size(1);
  // A CPU's bf16 products are slow.
  const at::ScalarType dtype = query.is_cpu() ? at::kFloat : query.scalar_type();
  Tensor scores = query.to(dtype)
                      .matmul(RepeatHeads(key.to(dtype), group, 1).transpose(2, 3))
                      .to(at::kFloat)
                      .mul(options.scale);
  if (options.bias.defined()) scores = scores.add(options.bias);
  const Tensor weights = operations.Dropout(scores.softmax(3).to(dtype).flatten(0, 2),
                                            options.dropout, options.dropout_keys.flatten());
  return weights.view_as(scores)
      .matmul(RepeatHeads(value.to(dtype), group, 1))
      .type_as(query)
      .transpose(1, 2);
}

Tensor WithKernel(const kernels::CausalAttention& attention, const Heads& heads,
                  const AttendOptions& options) {
  const Heads inputs{Plain(heads.query), Plain(heads.key), Plain(heads.value)};
  const kernels::CausalAttention::Options settings{
      options.scale, options.documents == nullptr ? Tensor() : options.documents->starts()};
  const auto [output, log_sum_exp] = attention.Attend(inputs, settings);
  return Differentiable(
      {heads.query, heads.key, heads.value}, {output}, [=, &attention](const Tensors& gradients) {
        const auto [query, key, value] =
            attention.AttendBackward(Plain(gradients[0]), inputs, log_sum_exp, settings);
        return Tensors{query, key, value};
      })[0];
}

}  // namespace

Tensor Attend(const Operations& operations, const Heads& heads, AttendOptions options) {
  const Tensor& query = heads.query;
  const int64_t queries = query.size(1);
  const int64_t keys = heads.key.size(1);
  const bool only_causal =
      options.causal && !options.bias.defined() && options.dropout == 0 && queries == keys;
  if (const kernels::CausalAttention* own = operations.attention(); own != nullptr && only_causal) {
    return WithKernel(*own, heads, options).flatten(2).flatten(0, 1);
  }
  // LibTorch has no CPU kernel for sequences of different lengths, and dropout keeps all scores
  // anyway.
  if (options.documents != nullptr && (query.is_cpu() || options.dropout > 0)) {
    options.bias = std::exchange(options.documents, nullptr)->Mask(query.scalar_type());
    options.causal = false;
  }
  if (options.causal && !only_causal) {
    const Tensor future = query.new_full({queries, keys}, Hidden(query.scalar_type()), at::kFloat)
                              .triu(keys - queries + 1);
    options.bias = options.bias.defined() ? options.bias.add(future) : future;
    options.causal = false;
  }
  const Tensor result =
      options.dropout > 0 ? WithDropout(operations, heads, options) : Fused(heads, options);
  return result.flatten(2).flatten(0, 1);
}

}  // namespace baton::nn
