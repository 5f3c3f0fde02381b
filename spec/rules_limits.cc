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
constexpr double kMostSteps = 1e12;
constexpr double kMostSeconds = 1e6;

struct Range {
  std::string_view key;
  double low;
  double high;
  bool excludes_high = false;
};

constexpr Range kRanges[] = {
    {"model.num_layers", 1, 1 << 12},
    {"model.hidden_size", 1, 1 << 20},
    {"model.num_attention_heads", 1, 1 << 12},
    {"model.num_kv_heads", 1, 1 << 12},
    {"model.head_dim", 2, 1 << 20},
    {"model.vocab_size", 2, 1 << 24},
    {"model.norm_epsilon", kSmallest, 1},
    {"model.rope_theta", 1, kLargest},
    {"model.init_std", kSmallest, kLargest},
    {"model.moe.num_experts", 1, 1 << 16},
    {"model.moe.top_k", 1, 1 << 16},
    {"model.moe.expert_hidden_size", 1, 1 << 22},
    {"model.moe.aux_loss_coeff", 0, kLargest},
    {"model.moe.z_loss_coeff", 0, kLargest},
    {"model.mtp.depth", 0, 1 << 6},
    {"model.mtp.loss_coeff", 0, kLargest},
    {"data.sequence_length", 1, 1 << 24},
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
    {"parallelism.bucket_size", 1, 1e15},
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
      Check({SourceKey(i, "weight"), kSmallest, kLargest}, source.weight(), problems);
    }
  }
  for (int i = 0; i < job.data().split_size(); ++i) {
    Check({absl::StrCat("data.split[", i, "]"), 0, kLargest}, job.data().split(i), problems);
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
  const v1::Dtype dtype = job.precision().dtype();
  require("device", v1::Device_IsValid(job.device()), "auto, cpu or cuda");
  require("model.architecture", job.model().architecture() == v1::ARCHITECTURE_GPT, "gpt");
  require("optimizer.decay", v1::Decay_IsValid(job.optimizer().decay()),
          "constant, linear, cosine or wsd");
  require("optimizer.grad_norm_type", v1::Norm_IsValid(job.optimizer().grad_norm_type()),
          "l2 or inf");
  require("training.recompute", v1::Recompute_IsValid(job.training().recompute()),
          "none, experts or layers");
  require("parallelism.schedule", v1::Schedule_IsValid(job.parallelism().schedule()),
          "1f1b, interleaved, zero_bubble or dualpipev");
  require("precision.dtype", dtype == v1::DTYPE_FP32 || dtype == v1::DTYPE_BF16, "bf16 or fp32");
}

}  // namespace baton::spec
