#include "cli/verify_jobs.h"

#include <algorithm>
#include <cstdint>
#include <random>

#include "schedules/mesh.h"
#include "spec/parameters.h"

namespace baton::cli {
namespace {

int RoundUp(int value, int multiple) { return (value + multiple - 1) / multiple * multiple; }

// Stages that were uneven stay so.
int ShrinkStages(int layers, v1::Parallelism& layout) {
  if (layout.stage_layers().empty()) {
    const int stages = schedules::Mesh(layout).stages();
    return std::min(layers, std::max(2, stages + (layers % stages == 0 ? 0 : 1)));
  }
  int fewest = layers;
  for (const int count : layout.stage_layers()) {
    if (count > 0) fewest = std::min(fewest, count);
  }
  int total = 0;
  for (int& count : *layout.mutable_stage_layers()) {
    count = std::min(count, count > fewest ? 2 : 1);
    total += count;
  }
  return total;
}

void ShrinkModel(v1::Model& model, v1::Parallelism& layout) {
  constexpr int kByteVocabulary = 257;
  if (model.has_init_from()) model.set_init_std(0.02);
  model.clear_init_from();
  model.set_num_layers(ShrinkStages(model.num_layers(), layout));
  const int queries_per_kv_head = std::min(model.num_attention_heads() / model.num_kv_heads(), 2);
  model.set_num_kv_heads(layout.tensor());
  model.set_num_attention_heads(layout.tensor() * queries_per_kv_head);
  model.set_head_dim(std::min(model.head_dim(), 16));
  model.set_hidden_size(std::min(model.hidden_size(), 32));
  model.set_vocab_size(std::max(kByteVocabulary, layout.tensor()));
  v1::Moe& moe = *model.mutable_moe();
  moe.set_num_experts(std::min(moe.num_experts(), RoundUp(4, layout.expert())));
  moe.set_top_k(std::min(moe.top_k(), 2));
  moe.set_expert_hidden_size(std::min(moe.expert_hidden_size(), 16));
}

void ShrinkBatch(v1::JobSpec& job) {
  const v1::Parallelism& layout = job.parallelism();
  v1::Training& training = *job.mutable_training();
  // Enough for every schedule to reach its steady state, with the same leftover round.
  const int given = training.global_batch_size() / training.micro_batch_size() / layout.data();
  const int microbatches = std::min(given, 2 * layout.pipeline() + given % layout.pipeline());
  training.set_micro_batch_size(std::min(training.micro_batch_size(), 2));
  training.set_global_batch_size(microbatches * training.micro_batch_size() * layout.data());
  job.mutable_data()->set_sequence_length(
      RoundUp(std::max(std::min(job.data().sequence_length(), 16), job.model().mtp().depth() + 1),
              layout.tensor()));
}

}  // namespace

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
  job.mutable_precision()->set_dtype(v1::DTYPE_FP32);
  return job;
}

v1::JobSpec OnOneProcess(v1::JobSpec job) {
  v1::Parallelism& layout = *job.mutable_parallelism();
  layout.Clear();
  layout.set_data(1);
  layout.set_tensor(1);
  layout.set_pipeline(1);
  layout.set_expert(1);
  layout.set_schedule(v1::SCHEDULE_1F1B);
  layout.set_zero_stage(0);
  job.mutable_training()->set_recompute(v1::RECOMPUTE_NONE);
  return job;
}

v1::JobSpec Shrink(v1::JobSpec job, const std::string& text_file) {
  const auto parameters = [&] {
    return static_cast<double>(spec::CountParameters(job.model()).total);
  };
  const double before = parameters();
  v1::Parallelism& layout = *job.mutable_parallelism();
  layout.clear_min_data();
  ShrinkModel(*job.mutable_model(), layout);
  if (layout.has_bucket_size() && parameters() < before) {
    // About as many buckets as before.
    const double size = static_cast<double>(layout.bucket_size()) * parameters() / before;
    layout.set_bucket_size(std::max<int64_t>(1, static_cast<int64_t>(size)));
  }
  ShrinkBatch(job);

  v1::Data& data = *job.mutable_data();
  data.clear_sources();
  data.add_sources()->set_path(text_file);
  data.mutable_sources(0)->set_weight(1);
  data.set_tokenizer("bytes");
  data.set_split(0, 1);
  data.set_split(1, data.split(1) > 0 ? 1 : 0);
  data.set_split(2, 0);
  if (job.device() == v1::DEVICE_CUDA) job.set_device(v1::DEVICE_AUTO);
  return job;
}

std::string ShrunkText(const v1::JobSpec& shrunk) {
  // A batch for each split. Accented letters put tokens into the upper half of the vocabulary.
  const int64_t bytes =
      2 * (int64_t{shrunk.training().global_batch_size()} + 1) * shrunk.data().sequence_length();
  std::mt19937_64 random(shrunk.seed());
  std::string text;
  while (std::ssize(text) <= bytes) {
    text += static_cast<char>('a' + random() % 26);
    text += static_cast<char>(0xc3);
    text += static_cast<char>(0x80 + random() % 64);
  }
  return text;
}

}  // namespace baton::cli
