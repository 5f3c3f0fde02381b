#include "spec/stage_rules.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "parameters/declaration.h"
#include "schedules/mesh.h"
#include "schedules/sharding.h"
#include "spec/encoder_stages.h"

namespace baton::spec {
namespace {

constexpr std::string_view kPipeline = "parallelism.pipeline";
constexpr std::string_view kChunks = "parallelism.chunks";
constexpr std::string_view kStageLayers = "parallelism.stage_layers";
constexpr std::string_view kSplit = "parallelism.encoder_stages";

class StageChecker {
 public:
  StageChecker(v1::JobSpec& job, const Problems& problems)
      : job_(job),
        layout_(*job.mutable_parallelism()),
        problems_(problems),
        t5_(IsT5(job.model())),
        blocks_(job.model()),
        chunks_(schedules::ChunksPerRank(layout_)),
        stages_(layout_.pipeline() * chunks_) {}

  std::optional<Violation> Run() {
    constexpr int kMostStages = 1 << 12;
    if (stages_ > kMostStages) {
      return Violation{"most stages",
                       kChunks,
                       absl::StrCat("makes more than ", kMostStages, " stages"),
                       {Set(kChunks, kMostStages / layout_.pipeline())}};
    }
    const bool splits = t5_ && stages_ > 1;
    if (!splits && layout_.has_encoder_stages()) {
      return Violation{"no split",
                       kSplit,
                       t5_ ? "applies only with a pipeline" : "applies only to `architecture: t5`",
                       {Remove(kSplit)}};
    }
    const bool listed = !layout_.stage_layers().empty();
    if (std::optional<Violation> broken = listed ? CheckList() : CheckEnoughLayers()) return broken;
    if (!splits) return std::nullopt;
    return listed ? FindSplitInList() : ChooseSplit();
  }

 private:
  std::string LayersInWords() const {
    return t5_ ? absl::StrFormat("the encoder and the decoder have %d layers",
                                 blocks_.main_layers())
               : absl::StrCat("model.num_layers is ", blocks_.main_layers());
  }

  Change EvenStages() const {
    if (t5_) return Remove(kStageLayers);
    v1::JobSpec even = job_;
    even.mutable_parallelism()->clear_stage_layers();
    return {kStageLayers,
            absl::StrCat("[", absl::StrJoin(schedules::StageLayers(even), ", "), "]")};
  }

  Violation BadList(std::string message) const {
    return {"stage layers", kStageLayers, std::move(message), {EvenStages()}};
  }

  std::optional<Violation> CheckEnoughLayers() const {
    const int layers = blocks_.main_layers();
    if (layers >= stages_) return std::nullopt;
    std::vector<Change> remedies;
    if (layout_.has_chunks() && layers / layout_.pipeline() >= 2) {
      remedies.push_back(Set(kChunks, layers / layout_.pipeline()));
    }
    if (layers >= chunks_) remedies.push_back(Set(kPipeline, layers / chunks_));
    if (!t5_) {
      remedies.push_back(EvenStages());
    } else if (chunks_ > 1) {
      remedies.push_back({"parallelism.schedule", "1f1b"});
    }
    return Violation{"layers", kPipeline,
                     absl::StrFormat("%d stages (%d a rank) need a layer each, but %s", stages_,
                                     chunks_, LayersInWords()),
                     std::move(remedies)};
  }

  std::optional<Violation> CheckList() const {
    const auto& given = layout_.stage_layers();
    if (given.size() != stages_) {
      return BadList(absl::StrFormat("needs one entry a stage, which makes %d, but has %d", stages_,
                                     given.size()));
    }
    const int64_t sum = std::reduce(given.begin(), given.end(), int64_t{0});
    if (sum == blocks_.main_layers()) return std::nullopt;
    return BadList(absl::StrFormat("sums to %d, but %s", sum, LayersInWords()));
  }

  // The stages at the ends of a stack have an embedding, a norm or the head, even without a layer.
  bool LeavesAStageEmpty(int split) const {
    for (int stage = 1; stage < stages_ - 1; ++stage) {
      if (layout_.stage_layers(stage) == 0 && stage != split - 1 && stage != split) return true;
    }
    return false;
  }

  std::optional<Violation> FindSplitInList() {
    std::vector<int> splits;
    for (int split = 1, below = 0; split < stages_; ++split) {
      below += layout_.stage_layers(split - 1);
      if (below == blocks_.encoder_layers()) splits.push_back(split);
    }
    if (splits.empty()) {
      return BadList(absl::StrFormat("must end a stage where the encoder ends, after %d layers",
                                     blocks_.encoder_layers()));
    }
    std::erase_if(splits, [&](int split) { return LeavesAStageEmpty(split); });
    if (splits.empty()) {
      return BadList("can have a 0 only for the first or last stage of the encoder or the decoder");
    }
    if (!layout_.has_encoder_stages()) layout_.set_encoder_stages(splits[0]);
    if (std::ranges::count(splits, layout_.encoder_stages()) > 0) return std::nullopt;
    return Violation{"split",
                     kSplit,
                     absl::StrFormat("is %d, but stage_layers gives the encoder %d stages",
                                     layout_.encoder_stages(), splits[0]),
                     {Set(kSplit, splits[0])}};
  }

  std::optional<Violation> ChooseSplit() {
    const int encoder = blocks_.encoder_layers();
    const int decoder = blocks_.main_layers() - encoder;
    const auto [lowest, highest] = PossibleEncoderStages(job_);
    if (!layout_.has_encoder_stages()) {
      const bool can_count =
          problems_.Sound({"model", "data.sequence_length", "data.decoder_length"});
      layout_.set_encoder_stages(can_count ? BalancedEncoderStages(job_) : lowest);
    }
    const int given = layout_.encoder_stages();
    if (given >= lowest && given <= highest) return std::nullopt;
    std::string message;
    if (given >= stages_) {
      message = absl::StrFormat("%d leaves the decoder none of the %d stages", given, stages_);
    } else if (given > encoder) {
      message = absl::StrFormat("%d exceeds model.num_layers (%d)", given, encoder);
    } else {
      message =
          absl::StrFormat("%d leaves the decoder %d stages, but model.num_decoder_layers is %d",
                          given, stages_ - given, decoder);
    }
    return Violation{
        "split", kSplit, std::move(message), {Set(kSplit, std::clamp(given, lowest, highest))}};
  }

  v1::JobSpec& job_;
  v1::Parallelism& layout_;
  const Problems& problems_;
  const bool t5_;
  const Blocks blocks_;
  const int chunks_;
  const int stages_;
};

}  // namespace

std::optional<Violation> ApplyStageRules(v1::JobSpec& job, const Problems& problems) {
  if (!problems.Sound({kStageLayers, kSplit, "model.architecture", "model.num_layers",
                       "model.num_decoder_layers"})) {
    return std::nullopt;
  }
  return StageChecker(job, problems).Run();
}

}  // namespace baton::spec
