#include "spec/layout_rules.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/arithmetic.h"
#include "parameters/declaration.h"
#include "schedules/requirements.h"
#include "spec/layers.h"
#include "spec/names.h"
#include "spec/rules.h"
#include "spec/stage_rules.h"

namespace baton::spec {
namespace {

constexpr std::string_view kData = "parallelism.data";
constexpr std::string_view kMinData = "parallelism.min_data";
constexpr std::string_view kTensor = "parallelism.tensor";
constexpr std::string_view kPipeline = "parallelism.pipeline";
constexpr std::string_view kExpert = "parallelism.expert";
constexpr std::string_view kSchedule = "parallelism.schedule";
constexpr std::string_view kChunks = "parallelism.chunks";
constexpr std::string_view kDetach = "parallelism.dw_detach";
constexpr std::string_view kZero = "parallelism.zero_stage";
constexpr std::string_view kBucket = "parallelism.bucket_size";
constexpr std::string_view kGlobalBatch = "training.global_batch_size";
constexpr std::string_view kMicroBatch = "training.micro_batch_size";
constexpr std::string_view kSequence = "data.sequence_length";
constexpr std::string_view kExpertsByLayer = "model.moe.experts_by_layer";
constexpr std::string_view kDepth = "model.mtp.depth";
constexpr std::string_view kMtpCoeff = "model.mtp.loss_coeff";

// The divisors of `number` up to `most`, nearest to `given` first, and the smaller of two as near.
std::vector<Change> Divisors(std::string_view key, int64_t number, int given, int most) {
  std::vector<int> values;
  for (int value = 1; value <= std::min<int64_t>(number, most); ++value) {
    if (number % value == 0) values.push_back(value);
  }
  std::ranges::stable_sort(values, {}, [&](int value) { return std::abs(value - given); });
  std::vector<Change> changes;
  changes.reserve(values.size());
  for (const int value : values) changes.push_back(Set(key, value));
  return changes;
}

class Checker {
 public:
  Checker(v1::JobSpec& job, const Problems& problems)
      : job_(job),
        model_(job.model()),
        layout_(*job.mutable_parallelism()),
        training_(*job.mutable_training()),
        problems_(problems) {}

  std::vector<Violation> Run() && {
    CheckRanks();
    CheckZero();
    const bool scheduled = CheckSchedule();
    if (scheduled) {
      if (std::optional<Violation> broken = ApplyStageRules(job_, problems_)) {
        found_.push_back(*std::move(broken));
      }
    }
    const bool batched = CheckBatches(scheduled);
    CheckTensor(batched);
    // After the rules whose remedies change data x tensor.
    CheckExperts();
    CheckMinData(batched);
    CheckMultiTokenPrediction();
    return std::move(found_);
  }

 private:
  bool Sound(std::initializer_list<std::string_view> keys) const { return problems_.Sound(keys); }

  // Returns false, which is what the checks that return anything say of a broken rule.
  bool Refuse(std::string_view rule, std::string_view key, std::string message,
              std::vector<Change> remedies) {
    found_.push_back({rule, key, std::move(message), std::move(remedies)});
    return false;
  }

  void CheckRanks() {
    constexpr int64_t kMostRanks = 1 << 20;
    if (!Sound({kData, kTensor, kPipeline})) return;
    const int64_t replica = int64_t{layout_.tensor()} * layout_.pipeline();
    if (replica * layout_.data() <= kMostRanks) return;
    Refuse("ranks", kData, absl::StrCat("data x tensor x pipeline exceeds ", kMostRanks, " ranks"),
           {Set(kData, kMostRanks / replica)});
  }

  void CheckExperts() {
    const int given = layout_.expert();
    if (!Sound({kExpert})) return;
    const bool counted = Sound({"model.moe.num_experts", kExpertsByLayer});
    if (counted && model_.moe().num_experts() == 0 && given > 1) {
      Refuse("experts", kExpert, "applies only to a model with experts", {Set(kExpert, 1)});
      return;
    }
    const int ranks = Sound({kData, kTensor}) ? layout_.data() * layout_.tensor() : 0;
    const int count = counted ? ExpertDivisor(model_) : 0;
    std::vector<std::string> undivided;
    if (ranks % given != 0) {
      undivided.push_back(
          absl::StrFormat("data x tensor (%d x %d)", layout_.data(), layout_.tensor()));
    }
    if (count % given != 0) {
      undivided.push_back(model_.moe().experts_by_layer().empty()
                              ? absl::StrCat("model.moe.num_experts (", count, ")")
                              : absl::StrCat("each count in ", kExpertsByLayer));
    }
    if (undivided.empty()) return;
    Refuse("experts", kExpert,
           absl::StrCat(given, " does not divide ", absl::StrJoin(undivided, " or ")),
           Divisors(kExpert, std::gcd(ranks, count), given, 1 << 16));
  }

  void CheckMinData(bool batched) {
    if (!layout_.has_min_data() || !batched || !Sound({kMinData})) return;
    const int given = layout_.min_data();
    const int data = layout_.data();
    const int microbatches = training_.global_batch_size() / training_.micro_batch_size();
    int next = std::max(data - 1, 1);
    while (microbatches % next != 0) --next;
    if (given <= next || given == data) return;
    Refuse("min data", kMinData,
           given > data
               ? absl::StrFormat("%d exceeds parallelism.data (%d)", given, data)
               : absl::StrFormat("no `data` from %d to %d divides the step's %d microbatches",
                                 given, data - 1, microbatches),
           {Set(kMinData, next)});
  }

  void CheckZero() {
    constexpr int64_t kDefaultBucket = 1 << 22;
    if (!Sound({kZero})) return;
    if (layout_.zero_stage() < 2) {
      if (!layout_.has_bucket_size()) layout_.set_bucket_size(kDefaultBucket);
    } else if (Sound({kPipeline}) && layout_.pipeline() > 1) {
      Refuse("zero", kZero,
             absl::StrFormat("ZeRO stage %d does not work with a pipeline", layout_.zero_stage()),
             {Set(kZero, 1)});
    } else if (Sound({kBucket}) && layout_.has_bucket_size()) {
      Refuse("bucket", kBucket, "applies only to ZeRO stages 0 and 1", {Remove(kBucket)});
    }
  }

  // Returns whether the number of stages is known.
  bool CheckSchedule() {
    if (!Sound({kSchedule})) return false;
    const v1::Schedule schedule = layout_.schedule();
    if (Sound({kDetach}) && layout_.dw_detach() && schedule != v1::SCHEDULE_DUALPIPEV) {
      Refuse("detach", kDetach, "applies only to `schedule: dualpipev`", {Remove(kDetach)});
    }
    if (schedule == v1::SCHEDULE_INTERLEAVED) {
      if (!layout_.has_chunks()) layout_.set_chunks(2);
    } else if (Sound({kChunks}) && layout_.has_chunks()) {
      Refuse("chunks", kChunks, "applies only to `schedule: interleaved`", {Remove(kChunks)});
    }
    if (!Sound({kPipeline, kChunks})) return false;
    if (layout_.pipeline() == 1 && schedule != v1::SCHEDULE_1F1B) {
      return Refuse("pipeline", kSchedule,
                    absl::StrCat(EnumName(schedule), " needs at least 2 pipeline ranks"),
                    {{kSchedule, "1f1b"}, Set(kPipeline, 2)});
    }
    const std::optional<schedules::BrokenRule> broken = schedules::CheckSchedule(
        schedule, layout_.pipeline(), layout_.chunks(), FewestMicrobatches());
    return !broken || Refuse("few chunks", kChunks, broken->rule, {Set(kChunks, broken->nearest)});
  }

  int FewestMicrobatches() const {
    return schedules::FewestMicrobatches(layout_.schedule(), layout_.pipeline());
  }

  // Returns whether the micro-batch size is known.
  bool CheckBatches(bool scheduled) {
    if (!Sound({kGlobalBatch, kMicroBatch, kData})) return false;
    const int64_t ranks = layout_.data();
    const int64_t fewest = scheduled ? FewestMicrobatches() : 1;
    const bool has_micro = training_.has_micro_batch_size();
    if (!training_.has_global_batch_size()) {
      // A smaller micro batch keeps each step's samples, and another global batch does not.
      const bool divides =
          kDefaultGlobalBatch % ranks == 0 && kDefaultGlobalBatch / ranks >= fewest;
      const int64_t unit = ranks * (has_micro ? training_.micro_batch_size()
                                    : divides ? 1
                                              : kDefaultMicroBatch);
      const int64_t global = std::max(CeilDivide(kDefaultGlobalBatch, unit), fewest) * unit;
      if (global > kLargestBatch) {
        return Refuse("largest batch", kMicroBatch,
                      absl::StrFormat("makes a global batch of more than %d samples on %d ranks",
                                      kLargestBatch, ranks),
                      {Set(kMicroBatch, std::max<int64_t>(1, kLargestBatch / ranks / fewest))});
      }
      training_.set_global_batch_size(global);
    }

    const int64_t global = training_.global_batch_size();
    const int64_t unit = ranks * (has_micro ? training_.micro_batch_size() : 1);
    if (global % unit != 0) {
      const int64_t nearest = std::max((global + unit / 2) / unit, fewest) * unit;
      return Refuse(
          "batch", kGlobalBatch,
          absl::StrCat(global, " is not a multiple of ",
                       has_micro ? absl::StrFormat("micro_batch_size x parallelism.data (%d x %d)",
                                                   training_.micro_batch_size(), ranks)
                                 : absl::StrCat("parallelism.data (", ranks, ")")),
          WithOtherBatches(nearest, fewest));
    }
    if (!has_micro) {
      int64_t micro = std::gcd(kDefaultMicroBatch, global / ranks);
      while (micro > 1 && global / ranks / micro < fewest) micro /= 2;
      training_.set_micro_batch_size(micro);
    }
    if (!scheduled) return true;
    const int microbatches = static_cast<int>(global / ranks / training_.micro_batch_size());
    if (const std::optional<schedules::BrokenRule> broken = schedules::CheckSchedule(
            layout_.schedule(), layout_.pipeline(), layout_.chunks(), microbatches)) {
      return Refuse("microbatches", kGlobalBatch,
                    absl::StrFormat("%s, but global_batch_size / micro_batch_size / "
                                    "parallelism.data is %d",
                                    broken->rule, microbatches),
                    WithOtherBatches(broken->nearest * unit, fewest));
    }
    return true;
  }

  // Best is a smaller micro batch, which keeps each step's samples. Then comes a global batch of
  // `size` if that is allowed, and failing that a smaller layout.
  std::vector<Change> WithOtherBatches(int64_t size, int64_t fewest) const {
    const int64_t share = training_.global_batch_size() / layout_.data();
    const bool divides = training_.global_batch_size() % layout_.data() == 0;
    for (int micro = training_.micro_batch_size() - 1; divides && micro > 0; --micro) {
      if (share % micro == 0 && share / micro >= fewest) return {Set(kMicroBatch, micro)};
    }
    if (size <= kLargestBatch) return {Set(kGlobalBatch, size)};
    return {training_.micro_batch_size() > 1 ? Set(kMicroBatch, 1) : Set(kData, 1)};
  }

  // What the tensor ranks cut into equal parts: its name and value in words, and its size.
  std::vector<std::pair<std::string, int64_t>> TensorCuts(bool batched) const {
    std::vector<std::pair<std::string, int64_t>> cuts;
    const auto add = [&](std::string_view key, int size) {
      cuts.emplace_back(absl::StrFormat("%s (%d)", key, size), size);
    };
    const auto add_product = [&](std::string_view name, int64_t first, int second) {
      cuts.emplace_back(absl::StrFormat("%s (%d x %d)", name, first, second), first * second);
    };
    const bool grouped = !IsT5(model_) && !model_.has_latent_attention();
    add(grouped ? "model.num_kv_heads" : "model.num_attention_heads", model_.num_kv_heads());
    if (batched && Sound({kSequence})) {
      add_product("micro_batch_size x sequence_length", training_.micro_batch_size(),
                  job_.data().sequence_length());
    }
    if (batched && IsT5(model_) && Sound({"data.decoder_length"})) {
      add_product("micro_batch_size x decoder_length", training_.micro_batch_size(),
                  job_.data().decoder_length());
    }
    if (Sound({"model.moe", "model.ffn_hidden_size"})) {
      if (HasDenseMlp(model_)) add("model.ffn_hidden_size", model_.ffn_hidden_size());
      add_product("num_shared_experts x expert_hidden_size", model_.moe().num_shared_experts(),
                  model_.moe().expert_hidden_size());
    }
    return cuts;
  }

  void CheckTensor(bool batched) {
    if (!Sound({kTensor, "model.num_kv_heads"})) return;
    const int given = layout_.tensor();
    const int most = Sound({"model.vocab_size"}) ? std::min(model_.vocab_size(), 1 << 10) : 1 << 10;
    std::string message;
    int64_t common = 0;
    for (const auto& [name, size] : TensorCuts(batched)) {
      common = std::gcd(common, size);
      if (message.empty() && size % given != 0) {
        message = absl::StrCat(given, " does not divide ", name);
      }
    }
    if (message.empty() && given > most) {
      message = absl::StrFormat("%d exceeds model.vocab_size (%d)", given, most);
    }
    if (message.empty()) return;
    Refuse("tensor", kTensor, std::move(message), Divisors(kTensor, common, given, most));
  }

  void CheckMultiTokenPrediction() {
    if (!Sound({kDepth})) return;
    const int depth = model_.mtp().depth();
    const int length = job_.data().sequence_length();
    if (depth == 0) {
      if (!model_.mtp().has_loss_coeff() || !Sound({kMtpCoeff})) return;
      Refuse("mtp loss", kMtpCoeff, "applies only with an mtp.depth of 1 or more",
             {Remove(kMtpCoeff)});
      return;
    }
    if (!model_.mtp().has_loss_coeff()) job_.mutable_model()->mutable_mtp()->set_loss_coeff(0.3);
    if (Sound({kSequence}) && depth >= length) {
      // init_from fixes the depth.
      Refuse("mtp depth", kDepth,
             absl::StrFormat("%d must be less than data.sequence_length (%d)", depth, length),
             {model_.has_init_from() ? Set(kSequence, depth + 1) : Set(kDepth, length - 1)});
    }
  }

  v1::JobSpec& job_;
  const v1::Model& model_;
  v1::Parallelism& layout_;
  v1::Training& training_;
  const Problems& problems_;
  std::vector<Violation> found_;
};

}  // namespace

std::vector<Violation> ApplyLayoutRules(v1::JobSpec& job, const Problems& problems) {
  return Checker(job, problems).Run();
}

}  // namespace baton::spec
