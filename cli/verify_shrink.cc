#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "cli/verify_jobs.h"
#include "data/tokenizer_facts.h"
#include "parameters/declaration.h"
#include "schedules/mesh.h"
#include "spec/layers.h"

namespace baton::cli {
namespace {

// The experts of each kind of layer that the small model keeps: one with the most, one that is
// dense, and one with the fewest.
std::vector<int> ShrunkExperts(const v1::Model& model, const v1::Parallelism& layout) {
  const int most = model.moe().num_experts();
  const int fewest = spec::FewestExperts(model);
  const bool grouped = model.moe().num_groups() > 1;
  const int enough = RoundUp(4, std::lcm(layout.expert(), grouped ? 2 : 1));
  const int small = grouped ? enough : std::min(fewest, enough);
  if (most == 0) return {0};
  std::vector<int> kinds = {most > fewest ? 2 * small : small};
  if (ExpertsOfLayer(model, 0) == 0 || std::ranges::count(model.moe().experts_by_layer(), 0) > 0) {
    kinds.push_back(0);
  }
  if (most > fewest) kinds.push_back(small);
  return kinds;
}

// Stages that were uneven stay so.
int ShrinkEvenStages(int layers, int stages, int least) {
  return std::min(layers, std::max({2, least, stages + (layers % stages == 0 ? 0 : 1)}));
}

void ShrinkListedStages(int least, v1::Parallelism& layout) {
  auto& counts = *layout.mutable_stage_layers();
  int fewest = std::ranges::max(counts);
  for (const int count : counts) {
    if (count > 0) fewest = std::min(fewest, count);
  }
  for (int& count : counts) count = std::min(count, count > fewest ? 2 : 1);
  *std::ranges::max_element(counts) +=
      std::max(least - std::reduce(counts.begin(), counts.end()), 0);
}

// Leaves at least `least` layers.
void ShrinkDepth(int least, v1::Model& model, v1::Parallelism& layout) {
  const int stages = schedules::Mesh(layout).stages();
  const bool t5 = IsT5(model);
  // Both stacks share a single stage, so that has no list worth keeping.
  if (t5 && stages == 1) layout.clear_stage_layers();
  const int first = t5 ? std::max(layout.encoder_stages(), 1) : stages;
  if (const auto& counts = layout.stage_layers(); !counts.empty()) {
    ShrinkListedStages(least, layout);
    model.set_num_layers(std::reduce(counts.begin(), counts.begin() + first));
    if (t5) model.set_num_decoder_layers(std::reduce(counts.begin() + first, counts.end()));
    return;
  }
  model.set_num_layers(ShrinkEvenStages(model.num_layers(), first, t5 ? 0 : least));
  if (!t5) return;
  model.set_num_decoder_layers(
      ShrinkEvenStages(model.num_decoder_layers(), std::max(stages - first, 1), 0));
}

void ShrinkAttention(v1::Model& model, int tensor) {
  const int queries_per_kv_head = std::min(model.num_attention_heads() / model.num_kv_heads(), 2);
  model.set_num_kv_heads(tensor);
  model.set_num_attention_heads(tensor * queries_per_kv_head);
  model.set_head_dim(std::min(model.head_dim(), 16));
  if (!model.has_latent_attention()) return;
  v1::LatentAttention& latent = *model.mutable_latent_attention();
  latent.set_query_rank(std::min(latent.query_rank(), 24));
  latent.set_kv_rank(std::min(latent.kv_rank(), 16));
  latent.set_rope_dim(std::min(latent.rope_dim(), 8));
  latent.set_value_dim(std::min(latent.value_dim(), 12));
}

void ShrinkMoe(const std::vector<int>& kinds, int tensor, v1::Model& model) {
  v1::Moe& moe = *model.mutable_moe();
  moe.set_num_experts(kinds[0]);
  moe.clear_dense_layers();
  moe.clear_layer_interval();
  moe.clear_experts_by_layer();
  for (int layer = 0; kinds.size() > 1 && layer < Blocks(model).main_layers(); ++layer) {
    moe.add_experts_by_layer(kinds[layer % kinds.size()]);
  }
  moe.set_top_k(std::min(moe.top_k(), 2));
  moe.set_expert_hidden_size(
      RoundUp(std::min(moe.expert_hidden_size(), 16), moe.num_shared_experts() > 0 ? tensor : 1));
  if (moe.num_shared_experts() > 2) moe.set_num_shared_experts(2);
  // Otherwise so few tokens would never overflow it.
  if (moe.min_capacity() > 2) moe.set_min_capacity(2);
  if (moe.num_groups() <= 1) return;
  moe.set_num_groups(2);
  moe.set_top_groups(1);
  moe.set_group_score_experts(std::min(moe.group_score_experts(), 2));
}

void ShrinkModel(v1::Model& model, v1::Parallelism& layout) {
  constexpr int kByteVocabulary = 257;
  const bool t5 = IsT5(model);
  // Weights that suit a wide model would leave a narrow one with gradients too small to compare.
  model.set_init_std(std::max(model.init_std(), 0.02));
  model.clear_init_from();
  model.clear_upcycle();
  if (t5 && model.activation() == v1::ACTIVATION_UNSPECIFIED) {
    model.set_activation(v1::ACTIVATION_SWIGLU);
  }
  const std::vector<int> kinds = ShrunkExperts(model, layout);
  ShrinkDepth(static_cast<int>(kinds.size()), model, layout);
  ShrinkAttention(model, layout.tensor());
  model.set_hidden_size(std::min(model.hidden_size(), 32));
  model.set_vocab_size(std::max(kByteVocabulary, layout.tensor()));
  // Its default makes room for the sentinels.
  if (t5) model.clear_vocab_size();
  if (model.moe().num_experts() > 0) ShrinkMoe(kinds, layout.tensor(), model);
  model.set_ffn_hidden_size(RoundUp(std::min(model.ffn_hidden_size(), 32), layout.tensor()));
  if (!spec::HasDenseMlp(model)) model.clear_ffn_hidden_size();
}

void ShrinkBatch(v1::JobSpec& job) {
  const v1::Parallelism& layout = job.parallelism();
  v1::Training& training = *job.mutable_training();
  // Enough for every schedule to reach its steady state, with the same leftover round.
  const int given = schedules::Microbatches(job);
  const int microbatches = std::min(given, 2 * layout.pipeline() + given % layout.pipeline());
  training.set_micro_batch_size(std::min(training.micro_batch_size(), 2));
  training.set_global_batch_size(microbatches * training.micro_batch_size() * layout.data());
  v1::Data& data = *job.mutable_data();
  data.set_sequence_length(
      RoundUp(std::max(std::min(data.sequence_length(), 16), job.model().mtp().depth() + 1),
              layout.tensor()));
  if (!IsT5(job.model())) return;
  // The default spans of so short a text fit into this.
  data.set_decoder_length(RoundUp(12, layout.tensor()));
  data.mutable_span_corruption()->clear_mask_probability();
  data.mutable_span_corruption()->clear_mean_span_length();
}

void UseText(const std::string& text_file, v1::Data& data) {
  const bool validates = data.split(1) > 0 || !data.validation_sources().empty();
  data.clear_sources();
  data.clear_validation_sources();
  data.clear_special_tokens();
  data.clear_skip_bad_lines();
  data.add_sources()->set_path(text_file);
  data.mutable_sources(0)->set_weight(1);
  data.set_tokenizer(baton::data::kBytesTokenizer);
  data.set_split(0, 1);
  data.set_split(1, validates ? 1 : 0);
  data.set_split(2, 0);
}

}  // namespace

v1::JobSpec Shrink(v1::JobSpec job, const std::string& text_file) {
  // The small model may fit no grouped kernel, and may run on the CPU.
  job = InPlainFp32(std::move(job));
  const auto parameters = [&] { return static_cast<double>(CountParameters(job.model()).total); };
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
  UseText(text_file, *job.mutable_data());
  if (job.device() == v1::DEVICE_CUDA) job.set_device(v1::DEVICE_AUTO);
  return job;
}

std::string ShrunkText(const v1::JobSpec& shrunk) {
  // Well over a batch for each split, in documents that end inside the samples.
  const int documents = 4 * (shrunk.training().global_batch_size() + 1);
  const int length = shrunk.data().sequence_length();
  std::mt19937_64 random(shrunk.seed());
  std::string lines;
  for (int document = 0; document < documents; ++document) {
    lines += R"({"text": ")";
    // Accented letters put tokens into the upper half of the vocabulary.
    for (uint64_t left = length / 6 + 1 + random() % (length / 3 + 1); left > 0; --left) {
      lines += static_cast<char>('a' + random() % 26);
      lines += static_cast<char>(0xc3);
      lines += static_cast<char>(0x80 + random() % 64);
    }
    lines += "\"}\n";
  }
  return lines;
}

}  // namespace baton::cli
