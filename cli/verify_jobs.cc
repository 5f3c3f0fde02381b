#include "cli/verify_jobs.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace baton::cli {

v1::JobSpec InPlainFp32(v1::JobSpec job) {
  job.clear_precision();
  job.mutable_precision()->set_dtype(v1::DTYPE_FP32);
  job.mutable_training()->clear_expert_product();
  return job;
}

v1::JobSpec OneRawStep(v1::JobSpec job) {
  v1::Training& training = *job.mutable_training();
  training.set_steps(1);
  training.set_eval_interval(0);
  training.set_eval_samples(
      std::min<int64_t>(training.eval_samples(), training.global_batch_size()));
  v1::Optimizer& optimizer = *job.mutable_optimizer();
  optimizer.set_beta1(0);
  optimizer.set_clip_grad_norm(0);
  // An update would magnify rounding in the smallest gradients, and so part the validation losses.
  optimizer.set_learning_rate(0);
  optimizer.set_decay(v1::DECAY_CONSTANT);
  optimizer.set_warmup_steps(0);
  optimizer.clear_min_learning_rate();
  optimizer.clear_decay_steps();
  return InPlainFp32(std::move(job));
}

bool BalancesByLayout(const v1::JobSpec& job) {
  return job.model().moe().balance_scope() == v1::BALANCE_SCOPE_GLOBAL &&
         job.parallelism().data() > 1;
}

}  // namespace baton::cli
