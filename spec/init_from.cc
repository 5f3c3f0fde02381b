#include "spec/init_from.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "checkpoint/directory.h"
#include "checkpoint/hugging_face_folder.h"
#include "checkpoint/manifest.h"
#include "data/tokenizer_facts.h"
#include "spec/fields.h"
#include "spec/hugging_face/config.h"
#include "spec/rules.h"

namespace baton::spec {
namespace {

constexpr std::string_view kKey = "model.init_from";
constexpr std::string_view kDirectory = "checkpoint.directory";
constexpr std::string_view kLength = "data.sequence_length";

// The job's own keys win, so that its training settings apply.
void Inherit(v1::Model base, v1::JobSpec& job) {
  base.clear_init_std();
  base.clear_upcycle();
  if (job.model().mtp().has_depth() && job.model().mtp().depth() == 0) base.clear_mtp();
  // A merge would join the two lists.
  if (!job.model().moe().experts_by_layer().empty()) base.mutable_moe()->clear_experts_by_layer();
  base.MergeFrom(job.model());
  *job.mutable_model() = std::move(base);
}

// Upcycling adds the experts, and may add multi-token prediction modules.
bool IsLeftToUpcycling(std::string_view key, const v1::Model& base) {
  if (key == "model.mtp.depth") return base.mtp().depth() == 0;
  return key.starts_with("model.moe.") && key != "model.moe.expert_hidden_size";
}

void RefuseContradictions(const v1::Model& base, const v1::JobSpec& job, Problems& problems) {
  v1::JobSpec theirs;
  *theirs.mutable_model() = WithWholeShape(base);
  const bool upcycle = job.model().upcycle();
  for (const std::string_view key : kShapeKeys) {
    const std::optional<std::string> given = ValueText(job, key);
    const std::string fixed = ValueText(theirs, key).value_or("none");
    if (!given || given == fixed || !problems.Sound({key})) continue;
    if (upcycle && IsLeftToUpcycling(key, base)) continue;
    if (!upcycle && base.moe().num_experts() == 0 && key.starts_with("model.moe.")) {
      problems.Error(key,
                     "is given, but the model in init_from is dense; to make experts of its MLPs, "
                     "add `upcycle: true`");
      problems.Doubt("model.moe");
    } else {
      problems.Error(key, absl::StrCat("is ", *given, ", but the model in init_from has ", fixed,
                                       "; remove this key"));
    }
  }
}

// Leaves the experts of `base` to the job, but for their width.
void PrepareUpcycling(v1::Model& base, const v1::Model& wanted, Problems& problems) {
  constexpr std::string_view kUpcycle = "model.upcycle";
  const v1::Moe& moe = wanted.moe();
  if (base.moe().num_experts() > 0) {
    return problems.Error(kUpcycle, "needs a dense model, but the one in init_from has experts");
  }
  if (moe.has_num_experts() && moe.num_experts() == 0) {
    problems.Error(kUpcycle, "does nothing with `moe.num_experts: 0`");
  }
  base.clear_moe();
  base.mutable_moe()->set_expert_hidden_size(base.ffn_hidden_size());
  const bool renormalized =
      moe.has_renormalize() ? moe.renormalize() : moe.gate() != v1::GATE_SWITCH;
  if (!renormalized || (moe.has_routed_scale() && moe.routed_scale() != 1)) {
    problems.Note(kUpcycle,
                  "a token's routing weights do not sum to one, so the loss does not start at the "
                  "dense model's");
  }
}

void AdoptModel(v1::Model base, v1::JobSpec& job, Problems& problems) {
  if (job.model().upcycle()) PrepareUpcycling(base, job.model(), problems);
  RefuseContradictions(base, job, problems);
  Inherit(std::move(base), job);
}

void AdoptSpecialTokens(v1::SpecialTokens tokens, v1::Data& data) {
  if (tokens.ByteSizeLong() == 0) return;
  tokens.MergeFrom(data.special_tokens());
  *data.mutable_special_tokens() = std::move(tokens);
}

// The newest manifest in the job's own directory that is not damaged, if there is any.
std::optional<absl::StatusOr<v1::CheckpointManifest>> OwnManifest(const v1::JobSpec& job,
                                                                  const Problems& problems) {
  if (!problems.Sound({kDirectory})) return std::nullopt;
  const auto saves = checkpoint::ListSaves(job.checkpoint().directory(), LocalFileSystem());
  if (!saves.ok() || saves->whole.empty()) return std::nullopt;
  absl::StatusOr<v1::CheckpointManifest> manifest;
  for (const checkpoint::CheckpointId& id : checkpoint::Lineage(*saves)) {
    manifest = checkpoint::ReadManifest(id.Path());
    if (!absl::IsDataLoss(manifest.status())) break;
  }
  return manifest;
}

// `bytes` is what text gets anyway. A job that has trained on bytes goes on with them.
void AdoptTokenizer(const std::string& tokenizer, v1::JobSpec& job, const Problems& problems) {
  if (job.data().has_tokenizer() || tokenizer.empty() || tokenizer == data::kBytesTokenizer) return;
  const auto own = OwnManifest(job, problems);
  const bool began_on_bytes =
      own && own->ok() && (*own)->job().data().tokenizer() == data::kBytesTokenizer;
  job.mutable_data()->set_tokenizer(began_on_bytes ? std::string(data::kBytesTokenizer)
                                                   : tokenizer);
}

void AdoptTokens(const v1::Data& saved, v1::JobSpec& job, const Problems& problems) {
  if (!job.data().has_tokenizer() || job.data().tokenizer() == saved.tokenizer()) {
    AdoptSpecialTokens(saved.special_tokens(), *job.mutable_data());
  }
  AdoptTokenizer(saved.tokenizer(), job, problems);
}

void CheckSequenceLength(const HuggingFaceConfig& config, int length, Problems& problems) {
  if (!problems.Sound({kLength})) return;
  if (config.sliding_window && *config.sliding_window < length) {
    problems.Error(kLength, absl::StrCat(length,
                                         " exceeds the sliding_window of the model in "
                                         "init_from, and windows are not supported; use ",
                                         *config.sliding_window, " or less"));
  } else if (config.max_position_embeddings.value_or(length) < length) {
    problems.Warning(kLength, absl::StrCat(length, " exceeds the ", *config.max_position_embeddings,
                                           " positions that the model in init_from was made for"));
  }
}

// Switch Transformers limits each sequence's tokens, and Baton each microbatch's.
void ConvertCapacity(int64_t tokens, const v1::JobSpec& job, v1::Moe& moe, Problems& problems) {
  if (job.model().moe().has_capacity_factor() || !problems.Sound({kLength})) return;
  const int length = std::max(job.data().sequence_length(), job.data().decoder_length());
  moe.set_capacity_factor(0);
  moe.set_eval_capacity_factor(0);
  if (tokens >= length) return;
  moe.set_capacity_factor(static_cast<double>(tokens) * moe.num_experts() / length);
  moe.set_min_capacity(static_cast<int>(tokens));
  problems.Note(kKey,
                absl::StrCat("expert_capacity ", tokens, " a sequence becomes moe.capacity_factor ",
                             moe.capacity_factor(), " (x experts / ", length,
                             " tokens), shared by a microbatch's sequences; evaluation drops "
                             "no token, as in transformers 5"));
}

void NoteConversions(const HuggingFaceConfig& config, const v1::Moe& given, Problems& problems) {
  const v1::Moe& moe = config.model.moe();
  if (config.router_aux_loss_coef && !given.has_aux_loss_coeff()) {
    problems.Note(kKey, absl::StrCat("router_aux_loss_coef ", *config.router_aux_loss_coef,
                                     " becomes moe.aux_loss_coeff ", moe.aux_loss_coeff(),
                                     " (x top_k / layers)"));
  }
  if (config.router_z_loss_coef && !given.has_z_loss_coeff()) {
    problems.Note(kKey,
                  absl::StrCat("router_z_loss_coef ", *config.router_z_loss_coef,
                               " becomes moe.z_loss_coeff ", moe.z_loss_coeff(), " (/ layers)"));
  }
  if (moe.selection_bias() && !given.has_bias_update_rate()) {
    problems.Note(kKey,
                  "the experts' selection bias stays as it is, as in transformers; "
                  "moe.bias_update_rate would move it");
  }
  if (config.pad_token_id) {
    problems.Note(kKey, absl::StrCat("samples have no padding, so pad_token_id ",
                                     *config.pad_token_id, " is trained like any other token"));
  }
}

void ApplyHuggingFace(const std::string& folder, v1::JobSpec& job, Problems& problems) {
  absl::StatusOr<HuggingFaceConfig> config = ReadHuggingFaceConfig(folder);
  if (!problems.Check(kKey, config.status())) return;
  if (job.model().mtp().depth() > 0 && config->model.mtp().depth() == 0 && !job.model().upcycle() &&
      problems.Sound({"model.mtp.depth"})) {
    problems.Error("model.mtp.depth",
                   "the Hugging Face model in init_from has no multi-token prediction modules to "
                   "start from; remove `model.mtp`");
  }
  CheckSequenceLength(*config, job.data().sequence_length(), problems);
  NoteConversions(*config, job.model().moe(), problems);
  if (config->expert_capacity) {
    ConvertCapacity(*config->expert_capacity, job, *config->model.mutable_moe(), problems);
  }
  AdoptModel(config->model, job, problems);
  AdoptSpecialTokens(config->special_tokens, *job.mutable_data());
  if (LocalFileSystem().Exists(JoinPath(folder, "tokenizer.json"))) {
    AdoptTokenizer(folder, job, problems);
  }
}

void ApplyCheckpoint(const std::string& step_folder, v1::JobSpec& job, Problems& problems) {
  const absl::StatusOr<v1::CheckpointManifest> manifest = checkpoint::ReadManifest(step_folder);
  if (!problems.Check(kKey, manifest.status())) return;
  AdoptModel(manifest->job().model(), job, problems);
  AdoptTokens(manifest->job().data(), job, problems);
}

// Differences from the checkpoint are for the resume check to report.
bool ApplyOwnCheckpoint(v1::JobSpec& job, Problems& problems) {
  const auto manifest = OwnManifest(job, problems);
  if (!manifest) return false;
  if (!manifest->ok()) {
    problems.Check(kDirectory, manifest->status());
    return false;
  }
  problems.Note(kKey, absl::StrCat(job.model().init_from(),
                                   " holds no model, but the job resumes from its checkpoint"));
  Inherit((*manifest)->job().model(), job);
  AdoptTokens((*manifest)->job().data(), job, problems);
  return true;
}

void Apply(v1::JobSpec& job, Problems& problems) {
  FileSystem& files = LocalFileSystem();
  const std::string folder = job.model().init_from();
  if (checkpoint::IsHuggingFaceFolder(folder)) return ApplyHuggingFace(folder, job, problems);
  if (const absl::StatusOr<std::string> step = checkpoint::FindCheckpoint(folder); step.ok()) {
    return ApplyCheckpoint(*step, job, problems);
  }
  if (ApplyOwnCheckpoint(job, problems)) return;

  const absl::StatusOr<FileInfo> info = files.Stat(folder);
  if (info.ok()) {
    problems.Error(kKey, absl::StrCat(folder, info->is_directory
                                                  ? " holds neither a config.json nor a checkpoint"
                                                  : " is a file; name the model's folder"));
  } else if (!absl::IsNotFound(info.status())) {
    problems.Check(kKey, info.status());
  } else if (!HasWholeShape(job.model())) {
    // A job with its whole shape was resolved on a machine that sees the folder. Loading the
    // weights still fails if the folder is missing there.
    problems.Error(kKey, absl::StrCat(folder,
                                      " does not exist; name a local Hugging Face folder "
                                      "or checkpoint directory"));
  }
}

}  // namespace

void ApplyInitFrom(v1::JobSpec& job, Problems& problems) {
  if (job.model().has_init_from()) {
    if (job.model().upcycle()) {
      // For the routers.
      if (!job.model().has_init_std()) job.mutable_model()->set_init_std(kUsualStd);
    } else if (job.model().has_init_std()) {
      problems.Error("model.init_std", "has no effect, because the weights come from init_from");
    }
    if (problems.Sound({kKey})) Apply(job, problems);
  }
  if (problems.Sound({kKey})) return;
  for (const std::string_view key : kShapeKeys) {
    if (!ValueText(job, key)) problems.Doubt(key);
  }
}

}  // namespace baton::spec
