#include <cmath>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "spec/fields.h"
#include "spec/rules.h"

namespace baton::spec {
namespace {

// The engine computes in fp32.
constexpr double kLargest = 1e38;
constexpr double kSmallest = 1e-37;
constexpr double kLargestFactor = 1e6;
constexpr double kMostSteps = 1e12;
constexpr double kMostSeconds = 1e6;
constexpr double kLargestLossScale = 0x1p48;

struct Range {
  std::string_view key;
  double low;
  double high;
  bool excludes_high = false;
};

constexpr Range kRanges[] = {
    {"model.num_layers", 1, 1 << 12},
    {"model.num_decoder_layers", 1, 1 << 12},
    {"model.hidden_size", 1, 1 << 20},
    {"model.num_attention_heads", 1, 1 << 12},
    {"model.num_kv_heads", 1, 1 << 12},
    {"model.head_dim", 1, 1 << 20},
    {"model.vocab_size", 2, 1 << 24},
    {"model.norm_epsilon", kSmallest, 1},
    {"model.rope_theta", 1, kLargest},
    {"model.init_std", kSmallest, kLargest},
    {"model.ffn_hidden_size", 1, 1 << 22},
    {"model.dropout", 0, 1, true},
    {"model.attention_dropout", 0, 1, true},
    {"model.activation_dropout", 0, 1, true},
    {"model.latent_attention.query_rank", 0, 1 << 20},
    {"model.latent_attention.kv_rank", 1, 1 << 20},
    {"model.latent_attention.rope_dim", 2, 1 << 20},
    {"model.latent_attention.value_dim", 1, 1 << 20},
    {"model.rope_scaling.factor", 1, kLargestFactor},
    {"model.rope_scaling.original_length", 1, 1 << 24},
    {"model.rope_scaling.low_frequency_factor", kSmallest, kLargestFactor},
    {"model.rope_scaling.high_frequency_factor", kSmallest, kLargestFactor},
    {"model.rope_scaling.beta_fast", kSmallest, kLargestFactor},
    {"model.rope_scaling.beta_slow", kSmallest, kLargestFactor},
    {"model.rope_scaling.attention_factor", kSmallest, kLargestFactor},
    {"model.rope_scaling.mscale", 0, kLargestFactor},
    {"model.rope_scaling.mscale_all_dim", 0, kLargestFactor},
    {"model.relative_positions.buckets", 4, 1 << 16},
    {"model.relative_positions.max_distance", 1, 1 << 24},
    {"model.moe.num_experts", 0, 1 << 16},
    {"model.moe.top_k", 1, 1 << 16},
    {"model.moe.expert_hidden_size", 1, 1 << 22},
    {"model.moe.aux_loss_coeff", 0, kLargest},
    {"model.moe.z_loss_coeff", 0, kLargest},
    {"model.moe.bias_update_rate", 0, kLargestFactor},
    {"model.moe.num_groups", 1, 1 << 16},
    {"model.moe.top_groups", 1, 1 << 16},
    {"model.moe.group_score_experts", 1, 1 << 16},
    {"model.moe.routed_scale", kSmallest, kLargestFactor},
    {"model.moe.capacity_factor", 0, kLargestFactor},
    {"model.moe.eval_capacity_factor", 0, kLargestFactor},
    {"model.moe.min_capacity", 0, 1 << 30},
    {"model.moe.jitter", 0, 1, true},
    {"model.moe.num_shared_experts", 0, 1 << 8},
    {"model.moe.dense_layers", 0, 1 << 12},
    {"model.moe.layer_interval", 1, 1 << 12},
    {"model.mtp.depth", 0, 1 << 6},
    {"model.mtp.loss_coeff", 0, kLargest},
    {"data.sequence_length", 1, 1 << 24},
    {"data.decoder_length", 1, 1 << 24},
    {"data.span_corruption.mask_probability", kSmallest, 1, true},
    {"data.span_corruption.mean_span_length", 1, 1 << 24},
    {"data.span_corruption.short_sequence_probability", 0, 1},
    {"data.special_tokens.end_of_document", 0, 1 << 24, true},
    {"data.special_tokens.decoder_start", 0, 1 << 24, true},
    {"data.special_tokens.first_sentinel", 0, 1 << 24, true},
    {"data.special_tokens.sentinels", 1, 1 << 22},
    {"training.steps", 1, kMostSteps},
    {"training.global_batch_size", 1, kLargestBatch},
    {"training.micro_batch_size", 1, kLargestBatch},
    {"training.eval_interval", 0, kMostSteps},
    {"training.eval_samples", 1, kMostSteps},
    {"optimizer.learning_rate", 0, kLargest},
    {"optimizer.min_learning_rate", 0, kLargest},
    {"optimizer.warmup_steps", 0, kMostSteps},
    {"optimizer.decay_steps", 1, kMostSteps},
    {"optimizer.beta1", 0, 1, true},
    {"optimizer.beta2", 0, 1, true},
    {"optimizer.epsilon", kSmallest, kLargest},
    {"optimizer.weight_decay", 0, kLargest},
    {"optimizer.clip_grad_norm", 0, kLargest},
    {"parallelism.data", 1, 1 << 16},
    {"parallelism.min_data", 1, 1 << 16},
    {"parallelism.tensor", 1, 1 << 10},
    {"parallelism.pipeline", 1, 1 << 10},
    {"parallelism.expert", 1, 1 << 16},
    {"parallelism.zero_stage", 0, 3},
    {"parallelism.chunks", 1, 1 << 10},
    {"parallelism.encoder_stages", 1, 1 << 12},
    {"parallelism.bucket_size", 1, 1e15},
    {"precision.loss_scale.initial", 1, kLargestLossScale},
    {"precision.loss_scale.minimum", 1, kLargestLossScale},
    {"precision.loss_scale.growth_interval", 0, kMostSteps},
    {"precision.fp8.amax_history", 1, 1 << 10},
    // E4M3 spans less than 2^18, so a wider margin would round nearly every value to zero.
    {"precision.fp8.margin", 0, 16},
    {"precision.fp8.compare_interval", 1, kMostSteps},
    {"checkpoint.interval", 0, kMostSteps},
    {"checkpoint.interval_seconds", 0, kMostSeconds},
    {"checkpoint.keep", 0, 1e9},
    {"checkpoint.keep_every", 0, kMostSteps},
    {"priority", -1e6, 1e6},
    {"recovery.max_restarts", 0, 1e6},
    {"recovery.startup_timeout", 1, kMostSeconds},
    {"recovery.load_timeout", 1, kMostSeconds},
    {"recovery.step_timeout", 1, kMostSeconds},
    {"recovery.evaluation_timeout", 1, kMostSeconds},
    {"recovery.save_timeout", 1, kMostSeconds},
    {"trace.step", 1, kMostSteps},
};

// What `value` must be and is not, or "".
std::string Requirement(const Range& range, double value) {
  if (!std::isfinite(value)) return "a finite number";
  if (value <= 0 && range.low == kSmallest) return "greater than 0";
  if (value < range.low) return absl::StrCat("at least ", NumberText(range.low));
  if (range.excludes_high && value >= range.high) {
    return absl::StrCat("less than ", NumberText(range.high));
  }
  return value > range.high ? absl::StrCat("at most ", NumberText(range.high)) : "";
}

void Check(const Range& range, double value, Problems& problems) {
  const std::string requirement = Requirement(range, value);
  if (requirement.empty() || !problems.Sound({range.key})) return;
  problems.Error(range.key, absl::StrCat("must be ", requirement, ", but is ", NumberText(value)));
}

}  // namespace

void CheckRanges(const v1::JobSpec& job, Problems& problems) {
  for (const Range& range : kRanges) {
    if (const std::optional<double> value = NumberAt(job, range.key)) {
      Check(range, *value, problems);
    }
  }
  for (int i = 0; i < job.data().sources_size(); ++i) {
    const v1::DataSource& source = job.data().sources(i);
    if (source.has_weight()) {
      Check({ItemKey("data.sources", i, "weight"), kSmallest, kLargest}, source.weight(), problems);
    }
  }
  for (int i = 0; i < job.data().split_size(); ++i) {
    Check({absl::StrCat("data.split[", i, "]"), 0, kLargest}, job.data().split(i), problems);
  }
  for (int i = 0; i < job.model().moe().experts_by_layer_size(); ++i) {
    Check({absl::StrCat("model.moe.experts_by_layer[", i, "]"), 0, 1 << 16},
          job.model().moe().experts_by_layer(i), problems);
  }
  for (int i = 0; i < job.parallelism().stage_layers_size(); ++i) {
    Check({absl::StrCat("parallelism.stage_layers[", i, "]"), 0, 1 << 12},
          job.parallelism().stage_layers(i), problems);
  }
}

void RefuseUnsupported(const v1::JobSpec& job, Problems& problems) {
  // Listing what works also refuses an enum value from a newer client.
  const auto require = [&](std::string_view key, bool supported, std::string_view instead) {
    const std::optional<std::string> value = ValueText(job, key);
    if (supported || !value || !problems.Sound({key})) return;
    problems.Error(key, absl::StrCat(*value, " is not supported by this release; use ", instead));
  };
  require("device", v1::Device_IsValid(job.device()), "auto, cpu or cuda");
  const v1::Model& model = job.model();
  const v1::Moe& moe = model.moe();
  require("model.architecture", v1::Architecture_IsValid(model.architecture()), "gpt or t5");
  require("model.activation", v1::Activation_IsValid(model.activation()),
          "swiglu, geglu, relu or gelu");
  require("model.rope_scaling.type", v1::RopeType_IsValid(model.rope_scaling().type()),
          "linear, llama3 or yarn");
  require("model.moe.gate", v1::Gate_IsValid(moe.gate()), "top_k, switch, gshard or noisy");
  require("model.moe.score", v1::Score_IsValid(moe.score()), "softmax or sigmoid");
  require("model.moe.balance_scope", v1::BalanceScope_IsValid(moe.balance_scope()),
          "microbatch, sequence or global");
  require("model.moe.drop_policy", v1::DropPolicy_IsValid(moe.drop_policy()),
          "probability, position or random");
  require("optimizer.decay", v1::Decay_IsValid(job.optimizer().decay()),
          "constant, linear, cosine or wsd");
  require("optimizer.grad_norm_type", v1::Norm_IsValid(job.optimizer().grad_norm_type()),
          "l2 or inf");
  require("training.recompute", v1::Recompute_IsValid(job.training().recompute()),
          "none, experts or layers");
  require("parallelism.schedule", v1::Schedule_IsValid(job.parallelism().schedule()),
          "1f1b, interleaved, zero_bubble or dualpipev");
  require("training.expert_product", v1::ExpertProduct_IsValid(job.training().expert_product()),
          "auto, grouped or per_expert");
  require("precision.dtype", v1::Dtype_IsValid(job.precision().dtype()), "fp32, bf16 or fp16");
  const v1::Fp8& fp8 = job.precision().fp8();
  require("precision.fp8.recipe", v1::Fp8Recipe_IsValid(fp8.recipe()),
          "tensorwise, delayed, blockwise, mxfp8 or mxfp8_32x32");
  require("precision.fp8.format", v1::Fp8Format_IsValid(fp8.format()), "e4m3, hybrid or hif8");
  require("precision.fp8.amax_rule", v1::AmaxRule_IsValid(fp8.amax_rule()), "largest or latest");
  require("precision.fp8.compare", v1::Fp8Comparison_IsValid(fp8.compare()), "none, bf16 or cpu");
}

}  // namespace baton::spec
