#include <algorithm>
#include <cstdint>
#include <limits>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "schedules/mesh.h"
#include "spec/rules.h"

namespace baton::spec {
namespace {

constexpr std::string_view kSteps = "training.steps";
constexpr std::string_view kGlobalBatch = "training.global_batch_size";
constexpr std::string_view kMicroBatch = "training.micro_batch_size";
constexpr std::string_view kDataRanks = "parallelism.data";
constexpr std::string_view kSequence = "data.sequence_length";
constexpr std::string_view kDecay = "optimizer.decay";
constexpr std::string_view kDecaySteps = "optimizer.decay_steps";
constexpr std::string_view kMinimumRate = "optimizer.min_learning_rate";
constexpr std::string_view kWarmup = "optimizer.warmup_steps";

void CheckVolume(const v1::JobSpec& job, Problems& problems) {
  // A rank's program lists each microbatch, and kernels index a microbatch's rows in 32 bits.
  constexpr int kMostMicrobatches = 1 << 14;
  constexpr int kMostRoutedTokens = std::numeric_limits<int32_t>::max();
  constexpr double kMostTokens = 1e18;
  const v1::Training& training = job.training();
  const int microbatches = schedules::Microbatches(job);
  if (!job.parallelism().automatic() && microbatches > kMostMicrobatches) {
    problems.Error(kGlobalBatch, absl::StrCat("gives each rank ", microbatches,
                                              " microbatches a "
                                              "step; the limit is ",
                                              kMostMicrobatches));
  }
  if (!problems.Sound({kSequence, "data.decoder_length"})) return;
  const double length = std::max(job.data().sequence_length(), job.data().decoder_length());
  const int choices = std::max(job.model().moe().top_k(), 1);
  if (problems.Sound({"model.moe.top_k"}) &&
      length * training.micro_batch_size() * choices > kMostRoutedTokens) {
    problems.Error(kMicroBatch, absl::StrCat("micro_batch_size x sequence_length x top_k exceeds ",
                                             kMostRoutedTokens));
  }
  if (problems.Sound({kSteps}) &&
      length * training.global_batch_size() * static_cast<double>(training.steps()) > kMostTokens) {
    problems.Error(kSteps, "steps x global_batch_size x sequence_length exceeds 1e18 tokens");
  }
}

void CheckTrace(const v1::JobSpec& job, Problems& problems) {
  constexpr std::string_view kTraceStep = "trace.step";
  if (!job.has_trace() || !problems.Sound({kTraceStep})) return;
  const int64_t steps = job.training().steps();
  if (!job.trace().has_step()) {
    problems.Error(kTraceStep, "is required, to say which step to record");
  } else if (problems.Sound({kSteps}) && job.trace().step() > steps) {
    problems.Error(kTraceStep, absl::StrCat(job.trace().step(), " exceeds training.steps (", steps,
                                            "); set `trace.step: ", steps, "`"));
  }
}

void ResolveDecaySteps(v1::Optimizer& optimizer, int64_t steps, Problems& problems) {
  if (optimizer.decay() != v1::DECAY_WSD) {
    if (optimizer.has_decay_steps() && problems.Sound({kDecaySteps})) {
      problems.Error(kDecaySteps, "applies only to `decay: wsd`");
    }
    return;
  }
  if (!problems.Sound({kSteps, kDecaySteps})) return;
  if (!optimizer.has_decay_steps()) optimizer.set_decay_steps(std::max<int64_t>(1, steps / 10));
  if (optimizer.decay_steps() > steps) {
    problems.Error(kDecaySteps,
                   absl::StrCat(optimizer.decay_steps(), " exceeds training.steps (", steps, ")"));
  } else if (problems.Sound({kWarmup}) && optimizer.warmup_steps() < steps &&
             optimizer.warmup_steps() + optimizer.decay_steps() > steps) {
    problems.Warning(kDecaySteps,
                     absl::StrCat("the warm-up leaves only ", steps - optimizer.warmup_steps(),
                                  " steps to decay"));
  }
}

void ResolveMinimumRate(v1::Optimizer& optimizer, Problems& problems) {
  if (!problems.Sound({"optimizer.learning_rate", kMinimumRate})) return;
  if (optimizer.decay() == v1::DECAY_CONSTANT) {
    if (optimizer.has_min_learning_rate() &&
        optimizer.min_learning_rate() != optimizer.learning_rate()) {
      problems.Warning(kMinimumRate, "is never reached with `decay: constant`");
    }
  } else if (!optimizer.has_min_learning_rate()) {
    optimizer.set_min_learning_rate(optimizer.learning_rate() / 10);
  } else if (optimizer.min_learning_rate() > optimizer.learning_rate()) {
    problems.Error(kMinimumRate,
                   absl::StrCat(optimizer.min_learning_rate(), " exceeds learning_rate (",
                                optimizer.learning_rate(), ")"));
  }
}

}  // namespace

void CheckTraining(const v1::JobSpec& job, Problems& problems) {
  const v1::Training& training = job.training();
  if (!training.has_steps() && problems.Sound({kSteps})) problems.Error(kSteps, "is required");
  if (problems.Sound({kGlobalBatch, kMicroBatch, kDataRanks})) CheckVolume(job, problems);
  CheckTrace(job, problems);
  const v1::Moe& moe = job.model().moe();
  if (training.recompute() == v1::RECOMPUTE_EXPERTS && moe.has_num_experts() &&
      moe.num_experts() == 0 && problems.Sound({"model.moe.num_experts"})) {
    problems.Error("training.recompute",
                   "does nothing, because the model has no experts; write `layers` or `none`");
  }
  if (problems.Sound({"data.split", "training.eval_interval"}) && training.eval_interval() > 0 &&
      job.data().split(1) == 0 && job.data().validation_sources().empty()) {
    problems.Warning("training.eval_interval",
                     "nothing is evaluated, because data.split gives validation no share");
  }
}

void ResolveOptimizer(v1::JobSpec& job, Problems& problems) {
  v1::Optimizer& optimizer = *job.mutable_optimizer();
  const int64_t steps = job.training().steps();
  if (problems.Sound({kSteps, kWarmup}) && optimizer.warmup_steps() > steps) {
    problems.Warning(kWarmup, absl::StrCat("the job ends at step ", steps, ", within the warm-up"));
  }
  if (!problems.Sound({kDecay})) return;
  if (optimizer.decay() == v1::DECAY_UNSPECIFIED) {
    optimizer.set_decay(optimizer.has_min_learning_rate() ? v1::DECAY_COSINE : v1::DECAY_CONSTANT);
  }
  ResolveDecaySteps(optimizer, steps, problems);
  ResolveMinimumRate(optimizer, problems);
}

}  // namespace baton::spec
