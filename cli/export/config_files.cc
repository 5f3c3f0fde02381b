#include "cli/export/config_files.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "cli/export/shape_keys.h"
#include "parameters/declaration.h"

namespace baton::cli {
namespace {

using spec::Family;
using Members = Json::Members;

constexpr char kGenerationFile[] = "generation_config.json";

// What an upcycled model keeps of its source's config.
constexpr const char* kKeptKeys[] = {
    "bos_token_id",      "eos_token_id",        "pad_token_id", "decoder_start_token_id",
    "initializer_range", "initializer_factor",  "n_positions",  "max_position_embeddings",
    "use_cache",         "task_specific_params"};

// Without the rounding error that converting it twice leaves.
Json Coefficient(double value) {
  double rounded = 0;
  return JsonFloat(absl::SimpleAtod(absl::StrFormat("%.12g", value), &rounded) ? rounded : value);
}

// The training settings that the family has a key for.
Members TrainingKeys(Family family, const v1::Model& model) {
  const v1::Moe& moe = model.moe();
  Members keys;
  if (IsT5(model)) {
    keys.emplace_back("dropout_rate", JsonFloat(model.dropout()));
  } else {
    keys.emplace_back("attention_dropout", JsonFloat(model.attention_dropout()));
  }
  if (family == Family::kDeepSeekV3) {
    keys.emplace_back("num_nextn_predict_layers", model.mtp().depth());
    keys.emplace_back("aux_loss_alpha", JsonFloat(moe.aux_loss_coeff()));
    keys.emplace_back("seq_aux", moe.balance_scope() == v1::BALANCE_SCOPE_SEQUENCE);
  } else if (moe.num_experts() > 0) {
    const int layers = spec::CountMoeLayers(model);
    keys.emplace_back("router_aux_loss_coef",
                      Coefficient(moe.aux_loss_coeff() * layers / moe.top_k()));
    if (family == Family::kSwitch) {
      keys.emplace_back("router_z_loss_coef", Coefficient(moe.z_loss_coeff() * layers));
      keys.emplace_back("router_jitter_noise", JsonFloat(moe.jitter()));
    }
  }
  return keys;
}

// The tokens of one sequence that an expert takes.
int64_t ExpertCapacity(const v1::JobSpec& job, const Source* source) {
  constexpr int64_t kUnlimited = 1'000'000;
  const v1::Moe& moe = job.model().moe();
  const int length = std::max(job.data().sequence_length(), job.data().decoder_length());
  if (moe.capacity_factor() > 0) {
    const double share = moe.capacity_factor() * length / moe.num_experts();
    return std::max<int64_t>(std::llround(std::ceil(share - 1e-9)), moe.min_capacity());
  }
  const int64_t before = source == nullptr ? 0 : source->config.expert_capacity.value_or(0);
  return before >= length ? before : kUnlimited;
}

JsonObject ChangedConfig(const v1::Model& model, const Source& source) {
  JsonObject config = source.config_json;
  JsonObject before;
  before.SetAll(TrainingKeys(source.config.family, source.config.model));
  for (const auto& [key, value] : TrainingKeys(source.config.family, model)) {
    if (before.Find(key)->text() != value.text()) config.Set(key, value);
  }
  return config;
}

JsonObject NewConfig(const v1::JobSpec& job, Family family, const Source* source) {
  const v1::Model& model = job.model();
  JsonObject config;
  config.SetAll(ShapeKeys(family, model));
  config.SetAll(TrainingKeys(family, model));
  if (!IsT5(model)) {
    const v1::RopeScaling& scaling = model.rope_scaling();
    const int64_t stretched = std::llround(scaling.factor() * scaling.original_length());
    // The family's own token ids would be those of another tokenizer.
    config.SetAll(
        {{"max_position_embeddings", std::max<int64_t>(job.data().sequence_length(), stretched)},
         {"bos_token_id", Json()},
         {"eos_token_id", Json()}});
  }
  for (const char* key : kKeptKeys) {
    const Json* value = source == nullptr ? nullptr : source->config_json.Find(key);
    if (value != nullptr) config.Set(key, *value);
  }
  return config;
}

// transformers 4 calls it torch_dtype.
void SetDtype(v1::Dtype dtype, JsonObject& config) {
  const char* name = dtype == v1::DTYPE_BF16   ? "bfloat16"
                     : dtype == v1::DTYPE_FP16 ? "float16"
                                               : "float32";
  const bool has_new = config.Find("dtype") != nullptr;
  const bool has_old = config.Find("torch_dtype") != nullptr;
  if (has_new || !has_old) config.Set("dtype", name);
  if (has_old || !has_new) config.Set("torch_dtype", name);
}

absl::Status AddGenerationConfig(const JsonObject& config, const Source* source,
                                 const Members& token_ids, StagedFolder& folder) {
  JsonObject generation;
  if (source != nullptr) {
    const std::string path = JoinPath(source->folder, kGenerationFile);
    if (LocalFileSystem().Exists(path)) {
      if (token_ids.empty()) return folder.Copy(path, kGenerationFile);
      ASSIGN_OR_RETURN(generation, JsonObject::Read(path));
      generation.SetAll(token_ids);
      return folder.Write(kGenerationFile, generation.Text());
    }
  }
  for (const char* key :
       {"bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"}) {
    if (config.Find(key) != nullptr) generation.Set(key, *config.Find(key));
  }
  return folder.Write(kGenerationFile, generation.Text());
}

}  // namespace

absl::Status AddConfigFiles(const v1::JobSpec& job, Family family, const Source* source,
                            const Members& token_ids, StagedFolder& folder) {
  JsonObject config = source != nullptr && source->same_shape ? ChangedConfig(job.model(), *source)
                                                              : NewConfig(job, family, source);
  if (family == Family::kSwitch && job.model().moe().num_experts() > 0) {
    config.Set("expert_capacity", ExpertCapacity(job, source));
  }
  SetDtype(job.precision().dtype(), config);
  config.SetAll(token_ids);
  RETURN_IF_ERROR(AddGenerationConfig(config, source, token_ids, folder));
  return folder.Write(checkpoint::kConfigFile, config.Text());
}

}  // namespace baton::cli
